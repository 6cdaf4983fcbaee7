"""JSON files that carry the version of their format."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from shared.tensor_files import check_version, damaged

T = TypeVar("T")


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
