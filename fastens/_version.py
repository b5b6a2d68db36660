"""Which fastens this is."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.2.0"


@cache
def source_digest() -> str:
    """Tells apart installs from different commits, which share a version number."""
    sources = sorted(path.read_text("utf-8") for path in Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:8]
