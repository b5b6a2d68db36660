"""How values travel between the client and workers."""

import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray


class UnsendableError(TypeError):
    """A value cannot be pickled."""


class Parcel:
    """A value that always moves as one pickle.

    Dask would send arrays as views of its message buffers, which are often misaligned.
    """

    def __init__(self, value: Any, n_bytes: int) -> None:
        self.value = value
        self._n_bytes = n_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack, (pack(self.value),)

    def __sizeof__(self) -> int:
        return self._n_bytes  # What Dask's memory accounting reads.


def pack(value: Any) -> NDArray[np.uint8]:
    """A pickle as an array, which Dask passes on without the copies that it makes of bytes."""
    import cloudpickle  # Jobs are closures, and users' classes may live in a notebook.

    try:
        return np.frombuffer(cloudpickle.dumps(value, protocol=5), np.uint8)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise UnsendableError(f"what runs on a cluster must be picklable: {error}") from error


def unpack(payload: NDArray[np.uint8]) -> Parcel:
    return Parcel(pickle.loads(payload.data), len(payload))
