"""Chooses for each waypoint and direction the frame that shows it best, and has a model caption it."""

import logging
import math
import re
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from scipy.spatial import KDTree

from edge_client.maps.occupancy import FreeSpace
from edge_client.maps.survey.bag import Bag, stamp_of, to_picture
from edge_client.maps.survey.poses import Pose
from shared.errors import InputError
from shared.site.edits import add_captions
from shared.site.model import Waypoint
from shared.site.store import SiteStore

DIRECTIONS = 8
REACH = 1.0  # metres from a waypoint within which a frame counts as taken there
_MAX_LAG = 0.5e9  # nanoseconds between a frame and its pose
_MAX_DELAY = 10e9  # nanoseconds by which a frame may be recorded later or sooner than its pose
_SAVE_EVERY = 20  # captions

Describe = Callable[[Image.Image], str]

log = logging.getLogger(__name__)


class View(NamedTuple):
    waypoint: str
    direction: int  # clockwise from +y


class Frame(NamedTuple):
    number: int  # among the camera's messages
    pose: Pose
    lag: int  # nanoseconds between the two


def locate_frames(bag: Bag, camera: str, poses: Iterator[Pose], notes: list[str]) -> Iterator[Frame]:
    """Yields the frames for which there is a pose. Stamps pair them, as in tf2, if they are of one clock."""
    around, clocks_differ = deque([next(poses)]), False
    for number, (_, recorded, data) in enumerate(bag.messages([camera])):
        while around[-1].recorded < recorded + _MAX_DELAY and (following := next(poses, None)):
            around.append(following)
            if around[0].recorded < recorded - _MAX_DELAY:
                around.popleft()
        stamp = stamp_of(bag.decode(camera, data).header, recorded)
        pose = _nearest(around, recorded, attrgetter("recorded"))
        lag = abs(recorded - pose.recorded)
        if abs(stamp - pose.time) <= _MAX_DELAY + lag:
            pose = _nearest(around, stamp, attrgetter("time"))
            lag = abs(stamp - pose.time)
        elif lag <= _MAX_LAG:
            clocks_differ = True
        if lag <= _MAX_LAG:
            yield Frame(number, pose, lag)
    if clocks_differ:
        notes.append(
            f"frames of {camera} are stamped by another clock than the poses, so their times of recording "
            "were used; if the camera lags, captions may face the wrong way"
        )


def _nearest(poses: deque[Pose], time: int, time_of: Callable[[Pose], int]) -> Pose:
    after = bisect(poses, time, hi=len(poses) - 1, key=time_of)
    return min(poses[max(after - 1, 0)], poses[after], key=lambda pose: abs(time_of(pose) - time))


def choose_frames(
    frames: Iterable[Frame], waypoints: list[Waypoint], space: FreeSpace | None
) -> dict[int, View]:
    """Returns the view that each chosen frame shows, by the frame's number.

    Directions with a caption are left out.
    """
    tree = KDTree([waypoint.xy for waypoint in waypoints])
    best: dict[View, tuple[float, int]] = {}
    for frame, pose, lag in frames:
        metres, number = tree.query((pose.x, pose.y))
        if metres <= REACH:
            waypoint = waypoints[number]
            captions = waypoint.captions or [""] * DIRECTIONS
            heading = (math.pi / 2 - pose.yaw) / math.tau * len(captions)
            view = View(waypoint.id, round(heading) % len(captions))
            flaw = metres / REACH + 2 * abs(heading - round(heading)) + lag / _MAX_LAG
            wanted = not captions[view.direction] and flaw < best.get(view, (math.inf,))[0]
            if wanted and (space is None or space.in_sight(waypoint.xy, (pose.x, pose.y))):
                best[view] = flaw, frame
    return {frame: view for view, (_, frame) in best.items()}


def caption_frames(
    bag: Bag, camera: str, frames: dict[int, View], describe: Describe, store: SiteStore, site: str
) -> int:
    """Returns how many captions it added. It saves them as it goes, so a stopped survey can be run again."""
    left, added = dict(frames), 0
    unsaved: dict[tuple[str, int], str] = {}
    try:
        for number, (_, _, data) in enumerate(bag.messages([camera] if left else [])):
            if (view := left.pop(number, None)) and (picture := to_picture(bag.decode(camera, data))):
                unsaved[view] = describe(picture)
                added += bool(unsaved[view])
                log.info(
                    "frame %d of %d, at %s: %s", len(frames) - len(left), len(frames), view[0], unsaved[view]
                )
                if len(unsaved) == _SAVE_EVERY:
                    _save(store, site, unsaved)
    finally:
        _save(store, site, unsaved)
    return added


def _save(store: SiteStore, site: str, unsaved: dict[tuple[str, int], str]) -> None:
    if unsaved:
        store.edit(site, lambda now: add_captions(now, unsaved, DIRECTIONS))
        unsaved.clear()


_PROMPT = "Describe the place and the objects in this image in one sentence."
_MAX_TOKENS = 32
_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]  # neither pickles nor code
_PREAMBLE = re.compile(
    r"((in )?(this|the) (image|picture|photo)( shows| depicts|,)? )?((we|i) can see |there (is|are) )?",
    re.IGNORECASE,
)


class Captioner:
    """A vision-language model that runs locally, and describes a frame in one sentence."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        """Loads the model `name`, which is a folder or a repository on the Hugging Face hub."""
        import transformers
        from huggingface_hub import snapshot_download

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        try:
            folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=_FILES)
            # Frames stay whole. SmolVLM would cut each into 13 tiles, and take as many times as long.
            self._processor = transformers.AutoProcessor.from_pretrained(
                folder, do_image_splitting=False, **local
            )
            model = transformers.AutoModelForImageTextToText.from_pretrained(
                folder, use_safetensors=True, **local
            )
            self._model = model.float().to(device)
            question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _PROMPT}]}]
            self._prompt = self._processor.apply_chat_template(question, add_generation_prompt=True)
        except Exception as error:  # the hub, transformers and torch share no other base
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"--model {name}: cannot be loaded: {cause}. Give a folder or a hub repository with a chat "
                "model for images in safetensors, such as HuggingFaceTB/SmolVLM-256M-Instruct"
            ) from None

    def __call__(self, picture: Image.Image) -> str:
        inputs = self._processor(text=self._prompt, images=[picture], return_tensors="pt").to(
            self._model.device
        )
        tokens = self._model.generate(**inputs, max_new_tokens=_MAX_TOKENS, do_sample=False)
        answer = self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        sentence = " ".join(answer.split()).partition(". ")[0].rstrip(".")
        return _PREAMBLE.sub("", sentence, count=1)
