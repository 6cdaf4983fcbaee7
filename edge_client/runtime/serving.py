"""Serves the Python API as JSON lines: one reply for each request, whatever is wrong with it."""

import codecs
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, BinaryIO

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_client.runtime.policy import Policy, Trip
from shared.errors import EdgenaviError, InputError
from shared.navigation.observation import Candidate
from shared.navigation.views import VIEWS
from shared.site.demonstrations import MAX_PATH_LENGTH

PROTOCOL_VERSION = 1
MAX_LINE_BYTES = 2**27  # 36 pictures of 640 x 480 take 44 MB


class _Request(Struct, tag_field="op"):
    pass


class _Info(_Request, tag="info"):
    pass


class _Start(_Request, tag="start"):
    instruction: str
    heading: float = 0.0
    drive_unsure: bool = False


class _Plan(_Request, tag="plan"):
    instruction: str
    start: str | int
    heading: float = 0.0
    blocked: list[str | int | tuple[str | int, str | int]] = []


class _Pictures(Struct):
    height: int
    width: int
    rgb: bytes  # base64 in JSON


class _Candidate(Struct):
    viewpoint: str | int
    heading: float
    elevation: float
    distance: float


class _Step(_Request, tag="step"):
    viewpoint: str | int
    candidates: list[_Candidate]
    captions: list[str] | None = None
    features: list[list[float]] | None = None
    pictures: _Pictures | None = None


class _Labelled(Struct):
    id: str | int | None = None


def serve_policy(policy: Policy, requests: BinaryIO, replies: BinaryIO) -> None:
    """Answers requests until their stream ends."""
    session = _Session(policy)
    for line in _lines(requests):
        replies.write(msgspec.json.encode(session.answer(line)) + b"\n")
        replies.flush()


class _Session:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._trip: Trip | None = None

    def answer(self, line: bytes) -> dict[str, Any]:
        label: dict[str, Any] = {}
        try:
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"a request may take up to {MAX_LINE_BYTES:,} bytes")
            if (given := msgspec.json.decode(line, type=_Labelled).id) is not None:
                label = {"id": given}
            request = msgspec.json.decode(line, type=_Info | _Plan | _Start | _Step)
            return {**label, "ok": True, **self._carry_out(request)}
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return {**label, "ok": False, "error": f"not a valid request: {error}"}
        except EdgenaviError as error:
            return {**label, "ok": False, "error": str(error)}

    def _carry_out(self, request: _Info | _Plan | _Start | _Step) -> dict[str, Any]:
        if isinstance(request, _Info):
            return self._describe()
        if isinstance(request, _Plan):
            blocked = [
                list(map(str, each)) if isinstance(each, tuple) else str(each) for each in request.blocked
            ]
            return asdict(
                self._policy.plan(request.instruction, str(request.start), request.heading, blocked)
            )
        if isinstance(request, _Start):
            self._trip = None  # a start that fails must not leave the last instruction in force
            self._trip = self._policy.start(
                request.instruction, request.heading, drive_unsure=request.drive_unsure
            )
            return {}
        if self._trip is None:
            raise InputError('there is no instruction yet: send {"op": "start", "instruction": ...} first')
        decision = self._trip.step(
            str(request.viewpoint),
            [Candidate(*msgspec.structs.astuple(each)) for each in request.candidates],
            captions=request.captions,
            features=request.features,
            pictures=_pixels(request.pictures) if request.pictures else None,
        )
        fields: dict[str, Any] = msgspec.to_builtins(decision)
        return fields

    def _describe(self) -> dict[str, Any]:
        settings = self._policy.settings
        return {
            "version": PROTOCOL_VERSION,
            "features": settings.features,
            "takes_pictures": self._policy.view_encoder.has_encoder,
            "plans": self._policy.is_planner,
            "max_steps": settings.agent_settings.get("model.max_steps", MAX_PATH_LENGTH),
        }


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Yields the lines that are not blank. Of one that is too long, it keeps only enough to tell so."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = stream.readline(2**20)
            yield line
        elif not line.isspace():
            yield line.removeprefix(codecs.BOM_UTF8)


def _pixels(pictures: _Pictures) -> NDArray[np.uint8]:
    height, width = pictures.height, pictures.width
    if min(height, width) < 1 or len(pictures.rgb) != VIEWS * height * width * 3:
        raise InputError(
            f"pictures: rgb holds {len(pictures.rgb):,} bytes, which is not {VIEWS} x {height} x {width} x 3"
        )
    return np.frombuffer(pictures.rgb, np.uint8).reshape(VIEWS, height, width, 3)
