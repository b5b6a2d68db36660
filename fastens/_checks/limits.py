"""Sizes past which fastens refuses at once. Rows and draws are counted in 32 bits."""

MAX_ROWS = 2**31 - 1
MAX_DRAWS = 2**31 - 1
MAX_MEMBERS = 1_000_000
MAX_SIMPLEX_RANK = 3_000  # The smaller of rows and models; the solver's time is cubic in it.
