"""The files from a key holder: a public one for the coordinator, and a secret one for each robot."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from shared.errors import InputError
from shared.privacy.terms import Protection
from shared.reading import read_text
from shared.settings.schema import PublicKey
from shared.stored_files import check_version

VERSION = 1

Secret = Annotated[bytes, Meta(min_length=32, max_length=32)]


class KeyHolderFile(Struct, frozen=True, kw_only=True):
    version: int
    key: PublicKey
    floor: Protection  # the least that the key holder and its robots accept
    signing_key: Secret | None = None  # an admitted robot's own; None in the public file


def keyholder_name(key: str) -> str:
    """Returns the name that a key holder has on the broker and in `status`."""
    return f"keyholder-{key[:8]}"


def read_keyholder_file(path: Path, *, of_a_robot: bool) -> KeyHolderFile:
    try:
        file = msgspec.json.decode(read_text(path), type=KeyHolderFile)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is not a file that `edgenavi keyholder` wrote: {error}") from None
    check_version(path, file.version, VERSION)
    if of_a_robot and not file.signing_key:
        raise InputError(
            f"{path}: is the public file; a robot needs its own, from `edgenavi keyholder admit`"
        )
    if file.signing_key and not of_a_robot:
        raise InputError(
            f"{path}: is a robot's secret, which the coordinator must never hold; admit that robot again, "
            "and give the key holder's keyholder.json here"
        )
    return file
