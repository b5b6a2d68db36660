"""The `fastens` command."""

from fastens.cli.arguments import main

__all__ = ["main"]
