"""Stored files that carry their format's version: JSON, and safetensors with a header and a checksum."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
from numpy.typing import NDArray

from shared.errors import StorageError
from shared.storage import write_atomically

T = TypeVar("T")
Tensors = dict[str, NDArray[Any]]

MODEL_VERSION = 1  # of a file that holds a model's tensors and nothing else


def write_tensors(
    path: Path,
    tensors: Mapping[str, NDArray[Any]],
    header: str = "{}",
    *,
    version: int = MODEL_VERSION,
    mode: int = 0o666,
) -> None:
    arrays = {name: np.asarray(t, t.dtype.newbyteorder("<"), order="C") for name, t in tensors.items()}
    metadata = {"version": str(version), "header": header, "crc32": _checksum(arrays, header)}
    widest_first = dict(sorted(arrays.items(), key=lambda item: (-item[1].itemsize, item[0])))  # to align
    # We write the file ourselves, since safetensors would copy the whole model twice.
    data = (array.data for array in widest_first.values() if array.size)
    write_atomically(path, _safetensors_header(widest_first, metadata), *data, mode=mode)


def read_tensors(path: Path, remedy: str, newest: int = MODEL_VERSION) -> tuple[Tensors, str]:
    """Returns the tensors, sorted by name, and the header. `remedy` says what to do about a damaged file."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            check_version(path, int(metadata["version"]), newest)
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if metadata["crc32"] == _checksum(tensors, metadata["header"]):
            return tensors, metadata["header"]
        cause = "it does not match its checksum"
    except FileNotFoundError:
        cause = "it is missing"
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        cause = f"it cannot be read: {error}"
    raise damaged(path, cause, remedy)


def damaged(path: Path, cause: str, remedy: str) -> StorageError:
    return StorageError(f"{path}: is damaged ({cause}); {remedy}")


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise StorageError(
            f"{path}: is of format version {found}, and this release reads up to {known}; upgrade edgenavi"
        )


def _safetensors_header(tensors: Tensors, metadata: dict[str, str]) -> bytes:
    entries: dict[str, object] = {"__metadata__": metadata}
    start = 0
    for name, tensor in tensors.items():
        dtype = "BOOL" if tensor.dtype == bool else f"{tensor.dtype.kind.upper()}{8 * tensor.itemsize}"
        offsets = start, start + tensor.nbytes
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        start += tensor.nbytes
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _checksum(tensors: Tensors, header: str) -> str:
    names = sorted(tensors)
    layout = [(name, tensors[name].dtype.str, tensors[name].shape) for name in names]
    crc = zlib.crc32(json.dumps([header, layout]).encode())
    for name in names:
        crc = zlib.crc32(tensors[name].data, crc)
    return f"{crc:08x}"


class _Versioned(msgspec.Struct):
    version: int


def read_versioned(
    path: Path, kind: type[T], newest: int, remedy: str, migrate: Callable[[bytes], bytes] = bytes
) -> T:
    """Returns the file's content. `remedy` says what to do about a damaged file.

    The version is checked first, so that a newer file is called newer and not damaged.
    """
    text = path.read_bytes()
    try:
        check_version(path, msgspec.json.decode(text, type=_Versioned).version, newest)
        return msgspec.json.decode(migrate(text), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(path, str(error), remedy) from None
