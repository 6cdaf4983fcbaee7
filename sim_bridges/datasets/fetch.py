"""Downloads R2R, its graphs and its captions from pinned commits, and verifies each file."""

import hashlib
import http.client
import logging
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from shared.errors import EdgenaviError, InputError
from shared.storage import lock_folder, write_atomically

HOST = "https://raw.githubusercontent.com"
TERMS = "http://kaldir.vc.in.tum.de/matterport/MP_TOS.pdf"

# The source of each folder in the data folder, as owner/repository/commit/folder.
_SOURCES = {
    ".": "YicongHong/Fine-Grained-R2R/305ed4cd219d79306bc38650899edc14cfdcfb69/source/R2R-original",
    "connectivity": (
        "peteanderson80/Matterport3DSimulator/589d091b111333f9e9f9d6cfd021b2eb68435925/connectivity"
    ),
    "captions": (
        "Malak-Mansour/Language_In_RobNav/109c1ffae01011a86fe531165b48e3e6a13f24c4"
        "/datasets/R2R/observations_list"
    ),
}
_PAUSES = (0.2, 1.0, 4.0)  # seconds before each retry
_TIMEOUT_SECONDS = 30

log = logging.getLogger(__name__)


class Pinned(NamedTuple):
    """A file to download, with the size and the hash that it must have."""

    name: str  # in the data folder
    address: str  # under the host
    size: int
    sha256: str


def r2r_files() -> list[Pinned]:
    pinned = []
    for line in files(__package__).joinpath("r2r_files.txt").read_text().splitlines():
        sha256, size, name = line.split()
        path = PurePosixPath(name)
        pinned.append(Pinned(name, f"{_SOURCES[str(path.parent)]}/{path.name}", int(size), sha256))
    return pinned


def fetch(folder: Path, pinned: Sequence[Pinned], host: str, on_progress: Callable[[int], None]) -> int:
    """Downloads the files that the folder lacks, and returns how many those were.

    `on_progress` is called with the number of files that the folder has so far.
    """
    if not host.startswith(("http://", "https://")):
        raise InputError(f"{host}: expected an address that starts with http:// or https://")
    with lock_folder(folder):
        missing = [file for file in pinned if not _is_in_place(folder / file.name, file)]
        for done, file in enumerate(missing, len(pinned) - len(missing)):
            on_progress(done)
            url, path = f"{host.rstrip('/')}/{file.address}", folder / file.name
            content = _download(url, file)
            if hashlib.sha256(content).hexdigest() != file.sha256:
                raise EdgenaviError(f"{url}: the SHA-256 is not the pinned one, so the file was discarded")
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)
    on_progress(len(pinned))
    return len(missing)


def _is_in_place(path: Path, file: Pinned) -> bool:
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
        raise InputError(f"{path}: differs from the pinned file, and is kept; move it away and fetch again")
    return path.exists()


def _download(url: str, file: Pinned) -> bytes:
    """Returns the file's content. No file is larger than 4 MB, so a failed download simply starts again."""
    for pause in (*_PAUSES, None):
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                content: bytes = response.read(file.size)
            if len(content) == file.size:
                return content
            cause = "the file ends early"
        except urllib.error.HTTPError as error:
            cause = f"the server answers {error.code} {error.reason}"
            if error.code < 500 and error.code != 429:
                raise EdgenaviError(f"{url}: {cause}") from None
        except (ValueError, http.client.InvalidURL) as error:
            raise InputError(f"{url}: not a valid address: {error}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        if pause is not None:
            log.warning("%s: %s; trying again", file.name, cause)
            time.sleep(pause)
    raise EdgenaviError(f"{url}: {cause}; run the same command again to resume")
