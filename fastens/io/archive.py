"""The container of every format: an uncompressed `.npz` archive with a JSON `header`."""

import io
import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

MAX_HEADER_BYTES = 2**26  # Parsed JSON takes up to thirty times as much memory.
MAX_ENTRIES = 2**17  # Format 1 has one for each output's classes.
_MAX_ARRAY_HEADER = 2**12
_MAX_EMPTY_CELLS = 2**26  # An array with an axis of length zero needs no bytes, whatever the rest.

Arrays = dict[str, NDArray[Any]]


def require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"its {name} entry is inconsistent")


def header_entry(header: dict[str, Any]) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(header, separators=(",", ":")).encode(), np.uint8)


def read_header(arrays: Arrays) -> Any:
    if arrays["header"].nbytes > MAX_HEADER_BYTES:
        raise ValueError(f"its header is larger than the limit of {MAX_HEADER_BYTES:,} bytes")
    return json.loads(arrays["header"].tobytes())


def write_archive(path: Path, arrays: Arrays) -> None:
    """Write beside the target and then rename, so that a failure leaves an earlier file whole."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename is not None:
            error.filename = str(path)  # The user has never heard of the draft.
        raise
    finally:
        draft.unlink(missing_ok=True)


def read_archive(file: BinaryIO) -> Arrays:
    """Every entry, read-only and with its checksum verified. They take no more than the file."""
    n_bytes = os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it is compressed, which model files never are")
        claimed = sum(max(entry.file_size, entry.compress_size) for entry in entries)
        if len(entries) > MAX_ENTRIES or claimed > n_bytes:
            raise ValueError("its entries are too many, or claim more bytes than it has")
        return {e.filename.removesuffix(".npy"): _npy_array(archive.read(e)) for e in entries}


def _npy_array(content: bytes) -> NDArray[Any]:
    """`np.load` would first allocate whatever shape the entry claims."""
    start = io.BytesIO(content)
    require(np.lib.format.read_magic(start) == (1, 0), "array")
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(start, _MAX_ARRAY_HEADER)
    return array_at(memoryview(content), start.tell(), dtype, shape, by_column)


def array_at(
    buffer: memoryview, start: int, dtype: np.dtype, shape: tuple[int, ...], by_column: bool
) -> NDArray[Any]:
    """A view of the buffer, if it holds such an array of plain values. It may be misaligned."""
    if dtype.kind not in "biufUSMm" or not dtype.itemsize:
        raise ValueError(f"it has an array of {dtype}, which only pickle could read")
    require(all(type(size) is int and size >= 0 for size in shape), "shape")
    require(math.prod(filter(None, shape)) <= max(len(buffer), _MAX_EMPTY_CELLS), "shape")
    flat = np.frombuffer(buffer, dtype, math.prod(shape), start)
    if dtype.kind == "b":  # Kernels may take a byte above 1 for an offset.
        require(flat.view(np.uint8).max(initial=0) <= 1, "boolean")
    if dtype.kind == "U":
        require(flat.view(f"{dtype.str[0]}u4").max(initial=0) <= 0x10FFFF, "text")
    return flat.reshape(shape, order="F" if by_column else "C")
