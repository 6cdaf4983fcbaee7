"""Chooses for each waypoint and direction the frame that shows it best, and has a model caption it."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from scipy.spatial import KDTree

from edge_client.maps.occupancy import FreeSpace
from edge_client.maps.survey.bag import Bag, to_picture
from edge_client.maps.survey.poses import Pose
from shared.errors import InputError
from shared.site.edits import add_captions
from shared.site.model import Waypoint
from shared.site.store import SiteStore

DIRECTIONS = 8
REACH = 1.0  # metres from a waypoint within which a frame counts as taken there
_MAX_LAG = 0.5e9  # nanoseconds between a frame and its pose
_SAVE_EVERY = 20  # captions

Describe = Callable[[Image.Image], str]

log = logging.getLogger(__name__)


class View(NamedTuple):
    waypoint: str
    direction: int  # clockwise from +y


def choose_frames(
    times: Iterable[int], poses: Iterator[Pose], waypoints: list[Waypoint], space: FreeSpace | None
) -> dict[int, View]:
    """Returns the view that each chosen frame shows, by the frame's time.

    Directions with a caption are left out.
    """
    tree = KDTree([waypoint.xy for waypoint in waypoints])
    best: dict[View, tuple[float, int]] = {}
    for time, pose in _with_poses(times, poses):
        metres, number = tree.query((pose.x, pose.y))
        if metres <= REACH:
            waypoint = waypoints[number]
            captions = waypoint.captions or [""] * DIRECTIONS
            heading = (math.pi / 2 - pose.yaw) / math.tau * len(captions)
            view = View(waypoint.id, round(heading) % len(captions))
            flaw = metres / REACH + 2 * abs(heading - round(heading)) + abs(time - pose.time) / _MAX_LAG
            wanted = not captions[view.direction] and flaw < best.get(view, (math.inf,))[0]
            if wanted and (space is None or space.in_sight(waypoint.xy, (pose.x, pose.y))):
                best[view] = flaw, time
    return {time: view for view, (_, time) in best.items()}


def caption_frames(
    bag: Bag, camera: str, frames: dict[int, View], describe: Describe, store: SiteStore, site: str
) -> int:
    """Returns how many captions it added. It saves them as it goes, so a stopped survey can be run again."""
    left, added = dict(frames), 0
    unsaved: dict[tuple[str, int], str] = {}
    try:
        for _, time, data in bag.messages([camera] if left else []):
            if (view := left.pop(time, None)) and (picture := to_picture(bag.decode(camera, data))):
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


def _with_poses(times: Iterable[int], poses: Iterator[Pose]) -> Iterator[tuple[int, Pose]]:
    before = after = next(poses)
    for time in times:
        while after.time <= time and (following := next(poses, None)):
            before, after = after, following
        pose = before if time - before.time < after.time - time else after
        if abs(time - pose.time) <= _MAX_LAG:
            yield time, pose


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
