"""`fastens compile`: fills the kernel cache ahead of time."""

import sys
import time

from fastens._engine.compiling import all_kernels, compile_together


def compile_everything(n_jobs: int | None) -> int:
    """Compile what the cache lacks, and return an exit status that says whether it holds all."""
    started, kernels = time.perf_counter(), all_kernels()
    if not all(kernel.is_cacheable() for kernel in kernels):
        print(
            "fastens: there is no cache to fill; unset FASTENS_CACHE, or point NUMBA_CACHE_DIR at "
            "a writable folder",
            file=sys.stderr,
        )
        return 1
    n_missing = sum(not kernel.load() for kernel in kernels)
    compile_together(kernels, n_jobs)
    for kernel in kernels:
        kernel.compile()
    if unsaved := [kernel for kernel in kernels if not kernel.is_saved()]:
        print(f"fastens: could not save {len(unsaved)} kernels; is the disk full?", file=sys.stderr)
        return 1
    print(
        f"All {len(kernels)} kernels are cached for this CPU; compiled {n_missing} in "
        f"{time.perf_counter() - started:.0f} s."
    )
    return 0
