"""How values travel between the client and workers."""

import pickle
from typing import Any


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


def pack(value: Any) -> bytes:
    import cloudpickle  # Jobs are closures, and users' classes may live in a notebook.

    return bytes(cloudpickle.dumps(value, protocol=5))


def unpack(payload: bytes) -> Parcel:
    return Parcel(pickle.loads(payload), len(payload))
