"""Compiling and caching, in fresh processes that import a copy of the package."""

import os
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastens
from fastens._kernels.jit import kernel_array
from tests.samples import fixed_spans, planted

DRAW = """
import numpy as np
from fastens._kernels.bags import draw_uniform
draws = np.empty(3, np.int64)
draw_uniform(1000, 1, draws)
print(draws)
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
MUST_BE_CACHED = """
from fastens._kernels.bags import draw_uniform
assert draw_uniform.load()
"""


@pytest.fixture
def install(tmp_path):
    package = Path(fastens.__file__).parent
    shutil.copytree(package, tmp_path / "fastens", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def draw(install, stderr=None, first="", **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-c", first + DRAW]
    return subprocess.check_output(command, cwd=install, env=environment, stderr=stderr, text=True)


@pytest.mark.slow
def test_an_upgrade_of_a_callee_is_not_hidden_by_the_old_cache(install):
    before = draw(install)
    assert list(install.rglob("bags.draw_uniform*.nbc"))
    callee = install / "fastens" / "_kernels" / "random.py"
    callee.write_text(callee.read_text().replace("random_unit(seed, counter) * n", "7"))
    assert draw(install) == "[7 7 7]\n" != before


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(install):
    # Files in the way of the folders stop root too, which permissions would not.
    (install / "fastens" / "_kernels" / "__pycache__").touch()
    (install / "home").touch()
    uncached = draw(install, HOME=str(install / "home"), XDG_CACHE_HOME=str(install / "home"))
    assert not list(install.rglob("*.nbc"))
    assert uncached == draw(install, NUMBA_CACHE_DIR=str(install / "cache"))


@pytest.mark.slow
def test_a_full_disk_or_a_damaged_cache_stops_no_call(install):
    expected = draw(install, first=FULL_DISK)
    assert not list(install.rglob("*.nbc"))
    assert draw(install) == expected
    for pattern, size in ("*.nbc", 500), ("*.nbi", 0):
        [path] = install.rglob(pattern)
        os.truncate(path, size)
        assert draw(install, first=FULL_DISK) == expected
        assert draw(install) == expected  # With room on the disk, this mends the entry.
        assert draw(install, first=MUST_BE_CACHED) == expected


@pytest.mark.slow
def test_a_terminal_is_told_of_compiling_and_the_cache_can_be_switched_off(install):
    def notice(**variables):
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb", buffering=0) as stderr:
            draw(install, stderr, **variables)
            stderr.write(b".")
            return shown.read(1000).decode().count("compiling kernels")

    assert [notice(), notice(), notice(FASTENS_CACHE="0")] == [1, 0, 1]


def test_misaligned_arrays_are_copied():
    misaligned = np.frombuffer(b"x" + np.arange(3.0).tobytes(), offset=1)
    assert not misaligned.flags.aligned
    assert kernel_array(misaligned, np.float64).flags.aligned


def fit_and_predict(_=None):
    X, y = planted(3000)
    forest = fastens.RandomForestClassifier(8, oob_score=True, random_state=0, n_jobs=2)
    return forest.fit(X, y, spans=fixed_spans(len(y), 5)).predict_proba(np.tile(X, (8, 1)))


def test_fits_and_predictions_may_run_in_several_threads_at_once():
    X, y = planted(3000)
    shared = fastens.RandomForestClassifier(8, random_state=0).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fitted, predicted = (
            pool.map(fit_and_predict, range(6)),
            pool.map(shared.predict_proba, [X] * 6),
        )
        assert_array_equal(list(fitted), [fit_and_predict()] * 6)
        assert_array_equal(list(predicted), [shared.predict_proba(X)] * 6)


TOGETHER = """
from fastens._engine.compiling import compile_together
from fastens._kernels.bags import draw_uniform, draw_weighted, tally
import fastens._kernels.compiler as compiler, time
compile_here, here = compiler.Kernel.compile, []
def wait_for_the_helper(kernel):
    here.append(kernel)
    others = {draw_uniform, draw_weighted, tally} - {kernel}
    while not all(other.is_saved() for other in others):
        time.sleep(0.2)
    compile_here(kernel)
compiler.Kernel.compile = wait_for_the_helper
compile_together([draw_uniform, draw_weighted, tally], n_jobs=2)
compiler.Kernel.compile = compile_here
assert len(here) == 1
"""
NO_HELPER = """
import sys
from fastens._engine.compiling import compile_together
from fastens._kernels.bags import draw_uniform, tally
sys.executable = {!r}
compile_together([draw_uniform, tally], n_jobs=2)
"""


@pytest.mark.slow
def test_a_helper_process_compiles_only_what_was_asked_for(install):
    assert draw(install, first=TOGETHER) == draw(install, first=MUST_BE_CACHED)
    assert len(list(install.rglob("*.nbc"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("python", ["missing", shutil.which("false")])
def test_kernels_compile_where_no_helper_can_run(install, python):
    draw(install, first=NO_HELPER.format(python))
    assert len(list(install.rglob("*.nbc"))) == 2
