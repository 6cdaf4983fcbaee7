"""Downloads R2R, its graphs and its captions from pinned commits, and verifies each file."""

import hashlib
import http.client
import logging
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from shared.errors import EdgenaviError, InputError
from shared.storage import cannot_write, lock_folder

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
_PAUSES = (0.2, 1.0, 4.0)  # seconds before each retry; any progress starts them again
_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 2**16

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

    `on_progress` is called with the number of bytes that the folder has so far.
    """
    if not host.startswith(("http://", "https://")):
        raise InputError(f"{host}: expected an address that starts with http:// or https://")
    with lock_folder(folder):
        missing = [file for file in pinned if not _is_in_place(folder / file.name, file)]
        done = sum(file.size for file in pinned) - sum(file.size for file in missing)
        on_progress(done)
        for file in missing:
            for received in _Download(f"{host.rstrip('/')}/{file.address}", folder / file.name, file).run():
                on_progress(done + received)
            done += file.size
    return len(missing)


def _is_in_place(path: Path, file: Pinned) -> bool:
    if path.exists() and not _matches(path, file):
        raise InputError(f"{path}: differs from the pinned file, and is kept; move it away and fetch again")
    return path.exists()


def _matches(path: Path, file: Pinned) -> bool:
    return path.stat().st_size == file.size and hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256


class _Download:
    """The download of one file, which is written under a temporary name until it is verified."""

    def __init__(self, url: str, path: Path, file: Pinned) -> None:
        self._url, self._path, self._file = url, path, file
        self._part = path.with_name(f"{path.name}.part")

    def run(self) -> Iterator[int]:
        """Downloads the file, and yields the number of bytes received so far."""
        self._path.parent.mkdir(exist_ok=True)
        resumed = self._received() > 0
        yield from self._receive_all()
        if _matches(self._part, self._file):
            self._part.replace(self._path)
            return
        self._part.unlink()
        if not resumed:
            raise EdgenaviError(f"{self._url}: the SHA-256 is not the pinned one, so the file was discarded")
        yield from self.run()  # The damage may have been in what an earlier run left.

    def _received(self) -> int:
        return self._part.stat().st_size if self._part.exists() else 0

    def _receive_all(self) -> Iterator[int]:
        failures, most = 0, self._received()
        while self._received() < self._file.size:
            cause = "the file ends early"
            try:
                yield from self._request_rest()
            except urllib.error.HTTPError as error:
                cause = f"the server answers {error.code} {error.reason}"
                if error.code < 500 and error.code != 429:
                    raise EdgenaviError(f"{self._url}: {cause}") from None
            except (ValueError, http.client.InvalidURL) as error:
                raise InputError(f"{self._url}: not a valid address: {error}") from None
            except (OSError, http.client.HTTPException) as error:
                cause = str(getattr(error, "reason", error))
            if self._received() > most:
                failures, most = 0, self._received()
            elif failures == len(_PAUSES):
                raise EdgenaviError(f"{self._url}: {cause}; run the same command again to resume")
            else:
                log.warning("%s: %s; trying again", self._file.name, cause)
                time.sleep(_PAUSES[failures])
                failures += 1

    def _request_rest(self) -> Iterator[int]:
        received = self._received()
        request = urllib.request.Request(
            self._url, headers={"Range": f"bytes={received}-"} if received else {}
        )
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            if response.status != http.HTTPStatus.PARTIAL_CONTENT:  # The server ignored the range.
                received = 0
                self._part.unlink(missing_ok=True)
            while block := response.read(min(_BLOCK_BYTES, self._file.size - received)):
                self._append(block)
                received += len(block)
                yield received

    def _append(self, block: bytes) -> None:
        try:
            with self._part.open("ab") as part:
                part.write(block)
        except OSError as error:
            raise cannot_write(self._part, error) from None
