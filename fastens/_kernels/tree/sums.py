"""What the grower needs from a kind of target. `scalar.py` and `channels.py` each provide it all.

Every function takes a `ScalarSums` or a `ChannelSums` first, which chooses between the two.
"""

from collections.abc import Callable
from typing import Any

from fastens._kernels.tree.channels import ROUTINES as CHANNELS
from fastens._kernels.tree.declare import by_type
from fastens._kernels.tree.layout import ChannelSums, ScalarSums
from fastens._kernels.tree.scalar import ROUTINES as SCALAR


def _either(name: str, inline: bool = False) -> Callable[..., Any]:
    kinds = {ScalarSums: SCALAR, ChannelSums: CHANNELS}
    return by_type(
        {kind: f for kind, each in kinds.items() for f in each if f.__name__ == name}, inline
    )


# Set the node's weight and impurity, and whatever the functions below need of its totals.
summarise = _either("summarise", inline=True)
# Set a summarised leaf's `pure`, or else fill its row of values.
describe_leaf = _either("describe_leaf")

# Whether a node must call `fill_group`, having inherited no histograms that are precise enough.
lacks_histograms = _either("lacks_histograms")
# Fill the histograms by bin of a group of features together, where that pays.
fill_group = _either("fill_group")
# Where such a histogram starts in the cells, or -1 if `fill` must make it.
group_histogram = _either("group_histogram")
# Fill the smaller child's histograms, and leave what remains of the parent's to the larger.
subtract_sibling = _either("subtract_sibling")
# Fill one histogram in any view of the codes, and return where it starts.
fill = _either("fill")
# How many numbers a cell holds. The first counts its rows.
cell_width = _either("cell_width")

# The best merit among the cuts after each cell, or each sorted row, from `first` up to `stop`.
# Those before `first` stay on the right.
sweep_cells = _either("sweep_cells")
sweep_rows = _either("sweep_rows", inline=True)
# Sum what goes left of each lane's marked cut, and then give the merit of one lane's.
sum_cuts = _either("sum_cuts", inline=True)
score_cut = _either("score_cut", inline=True)

# A gain that no split of the node can pass. It is infinite where a search would seldom reach it.
highest_gain = _either("highest_gain", inline=True)

# One number by position that levels can be ordered by, and its mean.
one_number = _either("one_number")
