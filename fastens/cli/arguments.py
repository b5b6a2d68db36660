"""Reads the command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fastens._version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no command, run the demo.

    Each command imports only what it needs, so that `--help` and mistakes are answered at once.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["run"]:  # All that follows belongs to the script, options included.
        from fastens.compat.script import run_patched

        return run_patched(arguments[1:])
    if not arguments or arguments[0].startswith(("--workers", "--scheduler", "--picture")):
        arguments.insert(0, "demo")
    options = _parser().parse_args(arguments)
    try:
        if options.command == "compile":
            from fastens.cli.precompile import compile_everything

            return compile_everything(options.jobs)
        from fastens.cli.demo import run_demo

        run_demo(options.workers, options.scheduler, options.picture)
    except OSError as error:  # An unreachable or empty cluster, or an unwritable picture.
        print(f"fastens: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastens", description="Fast, honest ensembles for labels that overlap in time."
    )
    parser.add_argument("--version", action="version", version=f"fastens {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    demo = commands.add_parser("demo", help="fit and audit a forest on ECB exchange rates")
    cluster = demo.add_mutually_exclusive_group()
    cluster.add_argument(
        "--workers", type=_worker_count, metavar="N", help="start a local Dask cluster"
    )
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="join a Dask cluster")
    demo.add_argument(
        "--picture",
        type=Path,
        default=Path("fastens-demo.png"),
        metavar="FILE",
        help="where to save the audit's picture (default: %(default)s)",
    )
    precompile = commands.add_parser("compile", help="fill the kernel cache ahead of time")
    precompile.add_argument(
        "--jobs", type=_worker_count, metavar="N", help="processes to use (default: one a core)"
    )
    commands.add_parser("run", help="run a script, or -m module, with fastens patched in")
    return parser


def _worker_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 1024, got {text!r}")
    return int(text)
