"""The bundle format: a folder with a manifest and the ONNX graphs that it names.

A graph's file is named after its content, so replacing the manifest alone swaps the whole bundle at once.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from shared.errors import InputError, StorageError
from shared.navigation.lexicon import DIRECTIONS, LANDMARKS
from shared.settings.schema import FeatureSettings, ModelSettings, Settings
from shared.storage import lock_folder, remove_partial_files, write_atomically
from shared.tensor_files import check_version

FORMAT, VERSION = "edgenavi bundle", 1
MANIFEST = "manifest.json"
ENCODE, STEP, IMAGE = "encode", "step", "image"  # the graphs; the last is optional

_GRAPH_FILE = re.compile(r"^[a-z_]+-[0-9a-f]{12}\.onnx\Z")
_WORDS = {
    "landmarks": " ".join(map("/".join, LANDMARKS)),
    "directions": " ".join(map("/".join, DIRECTIONS)),
}


class DamagedBundleError(StorageError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: is damaged ({cause}); copy or export the bundle again")


@dataclass(frozen=True)
class Bundle:
    settings: Settings  # only `features` and `model` are stored
    graphs: Mapping[str, bytes] = field(repr=False)
    int8: bool = False


class _Header(Struct):
    format: str
    version: int


class _GraphFile(Struct):
    file: Annotated[str, Meta(pattern=_GRAPH_FILE.pattern)]
    sha256: str


class _Manifest(_Header):
    int8: bool
    features: FeatureSettings
    model: ModelSettings
    graphs: dict[str, _GraphFile]
    words: dict[str, str]


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_bundle(folder: Path) -> Bundle:
    while True:
        stamp, manifest = _manifest_stamp(folder), _read_manifest(folder)
        try:
            graphs = {role: _read_graph(folder, entry) for role, entry in manifest.graphs.items()}
            return Bundle(Settings(features=manifest.features, model=manifest.model), graphs, manifest.int8)
        except DamagedBundleError:
            if _manifest_stamp(folder) == stamp:  # or else a writer swapped the bundle under us
                raise


def write_bundle(folder: Path, bundle: Bundle) -> None:
    """Whatever happens meanwhile, a reader finds the bundle that was there or this one."""
    if is_bundle(folder) and _is_foreign(folder / MANIFEST):
        raise InputError(f"{folder}: has a {MANIFEST} that is not a bundle's; choose another folder")
    digests = {role: hashlib.sha256(graph).hexdigest() for role, graph in bundle.graphs.items()}
    entries = {role: _GraphFile(f"{role}-{digest[:12]}.onnx", digest) for role, digest in digests.items()}
    settings = bundle.settings
    manifest = _Manifest(FORMAT, VERSION, bundle.int8, settings.features, settings.model, entries, _WORDS)
    with lock_folder(folder):
        remove_partial_files(folder)
        for role, entry in entries.items():
            file = folder / entry.file
            if not file.is_file() or file.read_bytes() != bundle.graphs[role]:
                write_atomically(file, bundle.graphs[role])
        write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        named = {entry.file for entry in entries.values()}
        for file in list(folder.iterdir()):
            if _GRAPH_FILE.match(file.name) and file.name not in named:
                file.unlink()


def _manifest_stamp(folder: Path) -> tuple[int, int] | None:
    """Tells one writing of the manifest from another, even of the same text."""
    if not is_bundle(folder):
        return None
    status = (folder / MANIFEST).stat()
    return status.st_ino, status.st_ctime_ns


def _read_manifest(folder: Path) -> _Manifest:
    path = folder / MANIFEST
    if not is_bundle(folder) or _is_foreign(path):
        cause = "is not a bundle" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}; `edgenavi export RUN --out BUNDLE` makes one")
    try:
        text = path.read_bytes()
        check_version(path, msgspec.json.decode(text, type=_Header).version, VERSION)
        manifest = msgspec.json.decode(text, type=_Manifest)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedBundleError(path, str(error)) from None
    if not {ENCODE, STEP} <= manifest.graphs.keys():
        raise DamagedBundleError(path, f"it does not name the graphs {ENCODE!r} and {STEP!r}")
    if any(manifest.words.get(name) != words for name, words in _WORDS.items()):
        raise StorageError(f"{path}: its word list is not this release's; upgrade edgenavi")
    return manifest


def _is_foreign(path: Path) -> bool:
    """Sound JSON of some other program's. What is not JSON at all counts as ours, and damaged."""
    try:
        content = msgspec.json.decode(path.read_bytes())
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return False
    return not isinstance(content, dict) or content.get("format") != FORMAT


def _read_graph(folder: Path, entry: _GraphFile) -> bytes:
    path = folder / entry.file
    try:
        graph = path.read_bytes()
    except OSError as error:
        raise DamagedBundleError(path, f"it cannot be read: {error.strerror}") from None
    if hashlib.sha256(graph).hexdigest() != entry.sha256:
        raise DamagedBundleError(path, "it does not match its checksum")
    return graph
