"""`fastens run`: runs a script or a module as `python` would, but patched."""

import logging
import os
import runpy
import sys
import traceback

from fastens.compat.patching import patch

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
    _show_each_log_line_once()
    patch()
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


def _show_each_log_line_once() -> None:
    shown: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in shown
        shown.add(record.getMessage())
        return new

    handler = logging.StreamHandler()
    handler.addFilter(is_new)
    handler.setFormatter(logging.Formatter("fastens: %(message)s"))
    logger = logging.getLogger("fastens.compat")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
