"""Counter-based random numbers (SplitMix64): value i of a stream depends on (seed, i) alone."""

import numpy as np

from fastens._kernels.jit import subroutine


@subroutine()
def random_bits(seed: int, counter: int) -> np.uint64:
    """The 64 random bits at position `counter` of the stream `seed`."""
    z = np.uint64(seed) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@subroutine()
def random_unit(seed: int, counter: int) -> float:
    """Uniform on [0, 1), in steps of 2**-53."""
    return float(np.int64(random_bits(seed, counter) >> np.uint64(11))) * 2.0**-53


@subroutine()
def random_below(seed: int, counter: int, n: int) -> np.int64:
    """Uniform on 0 .. n - 1, with a relative bias below n / 2**53."""
    return np.int64(random_unit(seed, counter) * n)
