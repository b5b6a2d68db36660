"""Numba kernels. They trust their arguments: callers validate first."""
