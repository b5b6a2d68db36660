"""Turns `random_state` into seeds that depend on a member's index alone."""

import hashlib
import struct
from typing import Any

import numpy as np

from fastens._checks.scalars import check_int, is_int

_MASK = 2**64 - 1


def root_seed(random_state: Any) -> int:
    """A seed below 2**63 from an int, a `RandomState`, a `Generator` or None.

    None reads NumPy's global generator, so `numpy.random.seed` works as in scikit-learn.
    """
    if random_state is None:
        return int(np.random.randint(2**63, dtype=np.int64))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if not is_int(random_state):
        raise TypeError(
            f"random_state must be an int, a RandomState, a Generator or None, got {random_state!r}"
        )
    return child_seed(check_int("random_state", random_state, 0, _MASK), 0)


def child_seed(seed: int, index: int) -> int:
    """The seed, below 2**63, of independent stream number `index` under `seed`."""
    digest = hashlib.blake2b(struct.pack("<QQ", seed, index), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1
