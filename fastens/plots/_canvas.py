"""What every plot shares: axes, colours, and labels that stay literal."""

from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#777777"
PALETTE = (BLUE, ORANGE, GREEN, RED, PINK, SKY)


def axes(ax: Axes | None, size: tuple[float, float] = (7.0, 4.0)) -> Axes:
    """`ax`, or the axes of a new figure of `size` inches."""
    if ax is None:
        from matplotlib import pyplot  # Servers that bring their own axes never load pyplot.

        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def literal(text: object) -> str:
    """A user's name as a label. Matplotlib would read `$...$` as mathematics."""
    return str(text).replace("$", r"\$")


def legend(ax: Axes, entries: Iterable[tuple[Artist, object]], **options: Any) -> None:
    """A legend of (artist, name) pairs. Matplotlib would drop names that start with `_`."""
    artists, names = zip(*entries, strict=True)
    box = ax.legend(artists, ["name"] * len(names), **({"frameon": False} | options))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(name))
