"""Sizes past which fastens refuses at once. docs/limits.md lists them for users."""

# Everywhere. Rows and draws are counted in 32 bits.
MAX_ROWS = 2**31 - 1
MAX_DRAWS = 2**31 - 1
MAX_FEATURES = 2**26
MAX_CLASSES = 100_000
MAX_MEMBERS = 1_000_000

# Spans and backtests.
MAX_BAR_NUMBER = 2**62 - 1
MAX_LISTED_BARS = 10**9  # Only `Spans.concurrency` holds a value for every bar.
MAX_PERIODS = 50_000_000  # Calendar periods, missing ones included, and origins of a rolling plan.

# Trees.
MAX_TREE_ROWS = 2**30  # A tree's nodes, twice as many, are numbered in 32 bits.
MAX_TREE_FEATURES = 2**20
MAX_TREE_CHANNELS = 100_000  # Classes summed over the outputs, or the outputs of a regression.
MAX_SPARSE_CELLS = 2**33  # Trees bin a sparse X into a byte a cell.
MAX_TREE_TARGET = 1e300  # So that a sum over `MAX_MEMBERS` trees cannot overflow.

# Boosting squares its inputs and multiplies them by the learning rate; neither may overflow.
MAX_MAGNITUDE = 1e100
MAX_LEARNING_RATE = 1e100
MAX_KNOTS = 200

# Combining.
MAX_SIMPLEX_RANK = 3_000  # The smaller of rows and models; the solver's time is cubic in it.

# Theory.
MAX_VOTERS = 10**12
MAX_PLURALITY_VOTERS = 100_000  # With three or more classes.
MAX_PLURALITY_CLASSES = 10_000
MAX_NEEDED_VOTERS = 10**8  # Past this, one more voter changes accuracy by less than rounding does.
MAX_TABLE_CELLS = 2**29  # 4 GiB of float64.
