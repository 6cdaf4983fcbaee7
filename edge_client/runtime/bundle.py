"""The bundle format: a folder with a manifest and the ONNX graphs and other files that it names.

A file is named after its content, so replacing the manifest alone swaps the whole bundle at once. A robot's
own bundle holds its site, so only its owner may read a bundle.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from edge_client.agents import agent_for
from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import InputError, StorageError
from shared.migrations import migrate_settings
from shared.navigation.episode import Episode
from shared.navigation.lexicon import DIRECTIONS, LANDMARKS
from shared.settings.choices import as_table, unflatten
from shared.settings.schema import Settings
from shared.site.store import SiteStore
from shared.storage import lock_folder, remove_partial_files, write_atomically
from shared.stored_files import check_version
from shared.versions import installed_versions
from sim_bridges.house import House

FORMAT, VERSION = "edgenavi bundle", 2
MANIFEST = "manifest.json"
PREVIOUS = "previous"  # the subfolder in which a robot keeps the bundle that it last replaced
IMAGE = "image"  # the graph of an image encoder, which any bundle may have

_STORED_SETTINGS = ("agent", "success_radius", "features", "model", "options")  # all that a runtime may read
_SITE, _FEATURES = "site", "features"  # the files of its snapshot
_FILE_NAME = re.compile(r"^[a-z_]+-[0-9a-f]{12}\.(onnx|data)\Z")
_WORDS = {
    "landmarks": " ".join(map("/".join, LANDMARKS)),
    "directions": " ".join(map("/".join, DIRECTIONS)),
}


class DamagedBundleError(StorageError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: is damaged ({cause}); copy or export the bundle again")


class Origin(Struct, frozen=True):
    """Where a bundle's model comes from. Each is empty where there is none, or it is not known."""

    run: str = ""
    round: int = 0
    site: str = ""
    date: str = ""  # of its export, in UTC
    versions: dict[str, str] = {}  # of the packages that exported it
    shortfall: dict[str, int] = {}  # in a fleet: successes lost since the best bundle, by kind of trial

    def stamped(self) -> "Origin":
        """Returns the origin of a bundle that is made now, by the packages that are installed."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        return msgspec.structs.replace(self, date=now, versions=installed_versions())


@dataclass(frozen=True)
class Bundle:
    settings: Settings  # of which only `_STORED_SETTINGS` are stored
    graphs: Mapping[str, bytes] = field(repr=False)
    int8: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    origin: Origin = field(default_factory=Origin, compare=False)
    site: SiteSnapshot = field(default_factory=SiteSnapshot)

    def holding(self, houses: Iterable[House], demonstrations: Sequence[Episode]) -> "Bundle":
        """Returns the bundle with these sites in place of its own, and with no folder to follow."""
        if not agent_for(self.settings).uses_map:
            return self
        return replace(
            self, site=replace(SiteSnapshot.of(houses, demonstrations, self.settings.features), folder=None)
        )


class _Header(Struct):
    format: str
    version: int


class _File(Struct):
    file: Annotated[str, Meta(pattern=_FILE_NAME.pattern)]
    sha256: str


class _Manifest(_Header, omit_defaults=True):
    """A manifest without its settings, which stand beside these fields in the file."""

    int8: bool
    graphs: dict[str, _File]
    words: dict[str, str]
    files: dict[str, _File] = {}
    origin: Origin = Origin()
    site_folders: list[str] = []  # its site's folder: relative to the bundle, and then absolute


def is_bundle(folder: Path) -> bool:
    try:
        return (folder / MANIFEST).is_file()
    except PermissionError:
        raise _not_the_owner(folder) from None


def read_bundle(folder: Path) -> Bundle:
    while True:
        stamp = _manifest_stamp(folder)
        manifest, settings = _read_manifest(folder)
        try:
            graphs, files = _read_files(folder, manifest.graphs), _read_files(folder, manifest.files)
            site = SiteSnapshot(
                files.pop(_SITE, b""), files.pop(_FEATURES, b""), _site_folder(folder, manifest)
            )
            return Bundle(settings, graphs, manifest.int8, files, manifest.origin, site)
        except DamagedBundleError:
            if _manifest_stamp(folder) == stamp:  # or else a writer swapped the bundle under us
                raise


def check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a bundle is a folder")
    if is_bundle(folder) and _is_foreign(folder / MANIFEST):
        raise InputError(f"{folder}: has a {MANIFEST} that is not a bundle's; choose another folder")


def write_bundle(folder: Path, bundle: Bundle) -> None:
    """Writes a bundle. Whatever happens meanwhile, a reader finds the bundle that was there or this one."""
    check_destination(folder)
    snapshot = {_SITE: bundle.site.text, _FEATURES: bundle.site.features}
    data = {**bundle.files, **{name: content for name, content in snapshot.items() if content}}
    graphs, files, home = _entries(bundle.graphs, "onnx"), _entries(data, "data"), bundle.site.folder
    site_folders = [os.path.relpath(home, folder.resolve()), str(home)] if home else []
    manifest = _Manifest(FORMAT, VERSION, bundle.int8, graphs, _WORDS, files, bundle.origin, site_folders)
    fields = msgspec.to_builtins(manifest)
    fields |= {key: value for key, value in as_table(bundle.settings).items() if key in _STORED_SETTINGS}
    contents = {graphs[name].file: graph for name, graph in bundle.graphs.items()}
    contents |= {files[name].file: content for name, content in data.items()}
    with lock_folder(folder):
        remove_partial_files(folder)
        keep_private(folder)
        for name, content in contents.items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                write_atomically(folder / name, content, mode=0o600)
        write_atomically(
            folder / MANIFEST, msgspec.json.format(msgspec.json.encode(fields)) + b"\n", mode=0o600
        )
        for file in list(folder.iterdir()):
            if _FILE_NAME.match(file.name) and file.name not in contents:
                file.unlink()


def keep_private(folder: Path) -> None:
    """Lets only their owner read a bundle's files, and enter its folder if that holds nothing else."""
    paths = list(folder.iterdir())
    own = [path for path in paths if _FILE_NAME.match(path.name) or path.name in (MANIFEST, ".lock")]
    with suppress(PermissionError):  # Some file systems, such as FAT on a memory card, have no modes.
        for path in own:
            path.chmod(0o600)
        if {*paths} <= {*own, folder / PREVIOUS}:
            folder.chmod(0o700)
    if (folder / PREVIOUS / MANIFEST).is_file():
        keep_private(folder / PREVIOUS)


def _site_folder(folder: Path, manifest: _Manifest) -> Path | None:
    """Returns the folder that has the bundle's site.

    The relative place comes first, as both may have moved.
    """
    for place in manifest.site_folders:
        with suppress(OSError, InputError):
            if manifest.origin.site in SiteStore(candidate := (folder.resolve() / place).resolve()).names():
                return candidate
    return None


def _not_the_owner(folder: Path) -> StorageError:
    return StorageError(f"{folder}: may be read only by its owner; run as that user, or give this one a copy")


def _entries(contents: Mapping[str, bytes], suffix: str) -> dict[str, _File]:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    return {name: _File(f"{name}-{digest[:12]}.{suffix}", digest) for name, digest in digests.items()}


def _manifest_stamp(folder: Path) -> tuple[int, int] | None:
    """Returns a stamp that tells one writing of the manifest from another, even of the same text."""
    if not is_bundle(folder):
        return None
    status = (folder / MANIFEST).stat()
    return status.st_ino, status.st_ctime_ns


def _read_manifest(folder: Path) -> tuple[_Manifest, Settings]:
    path = folder / MANIFEST
    if not is_bundle(folder) or _is_foreign(path):
        cause = "is not a bundle" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}; `edgenavi export RUN --out BUNDLE` makes one")
    try:
        text = path.read_bytes()
        check_version(path, msgspec.json.decode(text, type=_Header).version, VERSION)
        manifest = msgspec.json.decode(text, type=_Manifest)
        stored = migrate_settings(msgspec.json.decode(text))
        settings = unflatten({key: stored[key] for key in stored if key.split(".")[0] in _STORED_SETTINGS})
    except PermissionError:
        raise _not_the_owner(folder) from None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedBundleError(path, str(error)) from None
    try:
        needed = agent_for(settings).graphs
    except InputError as error:
        if isinstance(error.__cause__, msgspec.ValidationError):
            raise DamagedBundleError(path, str(error.__cause__)) from None
        raise StorageError(f"{path}: {error}. A newer edgenavi may open it") from None
    if not set(needed) <= manifest.graphs.keys():
        raise DamagedBundleError(path, f"it does not name the graphs {' and '.join(map(repr, needed))}")
    if any(manifest.words.get(name) != words for name, words in _WORDS.items()):
        raise StorageError(f"{path}: its word list is not this release's; upgrade edgenavi")
    return manifest, settings


def _is_foreign(path: Path) -> bool:
    """Whether the file is some other program's JSON. What is not JSON at all counts as ours, and damaged."""
    try:
        content = msgspec.json.decode(path.read_bytes())
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return False
    return not isinstance(content, dict) or content.get("format") != FORMAT


def _read_files(folder: Path, entries: Mapping[str, _File]) -> dict[str, bytes]:
    contents = {}
    for name, entry in entries.items():
        path = folder / entry.file
        try:
            contents[name] = path.read_bytes()
        except OSError as error:
            raise DamagedBundleError(path, f"it cannot be read: {error.strerror}") from None
        if hashlib.sha256(contents[name]).hexdigest() != entry.sha256:
            raise DamagedBundleError(path, "it does not match its checksum")
    return contents
