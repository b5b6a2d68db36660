"""`fastens run`: runs a script or a module as `python` would, but patched."""

import os
import runpy
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from fastens.compat.journal import JOURNAL_VARIABLE, summary, watch_unpatched_ensembles
from fastens.compat.patching import patch, patched_libraries

_USAGE = "usage: fastens run script.py [args ...] | fastens run -m module [args ...]"


def run_patched(argv: list[str]) -> int:
    """Run `script.py args...` or `-m module args...` in this process; return its exit status."""
    as_module = argv[:1] == ["-m"]
    argv = argv[as_module:]
    if not argv:
        print(_USAGE, file=sys.stderr)
        return 2
    if not as_module and not os.path.exists(argv[0]):
        print(f"fastens run: cannot open {argv[0]!r}\n{_USAGE}", file=sys.stderr)
        return 2
    patch()
    left_alone, process = watch_unpatched_ensembles(), os.getpid()
    journal = Path(tempfile.mkdtemp(prefix="fastens-run-"), "fits")
    journal.touch()
    os.environ[JOURNAL_VARIABLE] = str(journal)
    try:
        return _run(argv, as_module)
    finally:
        if os.getpid() == process:  # A child that the script forked may end here too.
            lines = summary(journal, left_alone, patched_libraries() - {"sklearn"})
            shutil.rmtree(journal.parent)
            print(*(f"fastens: {line}" for line in lines), sep="\n", file=sys.__stderr__)


def _run(argv: list[str], as_module: bool) -> int:
    sys.argv = argv
    sys.path[0] = os.getcwd() if as_module else os.path.dirname(os.path.realpath(argv[0]))
    try:
        if as_module:
            runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
