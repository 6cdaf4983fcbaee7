"""Loads a pretrained image encoder from a folder or the Hugging Face hub, and encodes panoramas with it."""

import hashlib
import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from typing_extensions import Self

from edge_client.learning.device import open_device
from edge_client.vision.panoramas import Panorama, PanoramaIndex
from shared.errors import InputError, did_you_mean
from shared.records import Problems, Record, read_records
from shared.weights import Floats
from sim_bridges.features.store import write_store

NAMED = {
    "resnet152": ("microsoft/resnet-152", "main"),
    # Its main branch holds pickles only. This commit is the hub's conversion of them to safetensors.
    "clip": ("openai/clip-vit-base-patch32", "c237dc49a33fc61debc9276459120b7eac67e7ef"),
}

_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_UNHASHED_KEYS = ("transformers_version", "_name_or_path")

MIN_SIZE, MAX_SIZE = 32, 1024
_UNCROPPED_SIZE = 384  # ConvNeXt's processor, which ResNets use, does not crop at this size and above
_BATCH_SIZE = 12
_MAX_READERS = 16


@dataclass(frozen=True)
class Checkpoint:
    """The files of a pretrained model. Only JSON and safetensors are ever read."""

    folder: Path
    config: Record
    preprocessor: Record
    weights: tuple[Path, ...]

    def digest(self) -> str:
        """Returns a hash of the settings and weights, which is the same for any copy of the files."""
        config = {key: value for key, value in self.config.value.items() if key not in _UNHASHED_KEYS}
        digest = hashlib.sha256(json.dumps([config, self.preprocessor.value], sort_keys=True).encode())
        for path in self.weights:
            with path.open("rb") as file:
                file_digest = hashlib.sha256()
                while block := file.read(2**20):
                    file_digest.update(block)
            digest.update(file_digest.digest())
        return digest.hexdigest()


def find_checkpoint(name: str) -> Checkpoint:
    """Returns the files of a named choice, a folder, or a repository on the Hugging Face hub."""
    if name in NAMED:
        folder = _download(*NAMED[name])
    elif name and Path(name).is_dir():
        folder = Path(name)
    elif _REPOSITORY.fullmatch(name) and not Path(name).parent.is_dir():
        folder = _download(name, "main")
    else:
        raise InputError(
            f"--encoder {name}: is neither a folder nor a hub repository such as microsoft/resnet-50, "
            f"nor a named choice; {did_you_mean(name, NAMED)}"
        )
    weights = tuple(path for pattern in _WEIGHTS for path in sorted(folder.glob(pattern)))
    missing = [file for file in _SETTINGS if not (folder / file).is_file()] + [_WEIGHTS[0]] * (not weights)
    if missing:
        raise InputError(
            f"--encoder {name}: has no {' and no '.join(missing)}; an encoder is an image model in the "
            "format of transformers, with safetensors weights (pickled ones are never read)"
        )
    config, preprocessor = (_read_object(folder / file) for file in _SETTINGS)
    return Checkpoint(folder, config, preprocessor, weights)


def _download(repository: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download

    files = [*_SETTINGS, *_WEIGHTS, "model.safetensors.index.json"]
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
    except Exception as error:  # The errors of the hub and of its HTTP library share no other base.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"cannot download the encoder {repository} from the Hugging Face hub: {cause}. "
            "Check the name and the connection, or give a folder with the model's files"
        ) from None


def _read_object(path: Path) -> Record:
    problems = Problems()
    records = list(read_records(path, problems))
    problems.raise_any()
    if len(records) != 1 or not isinstance(records[0].value, dict):
        raise InputError(f"{path}: expected one JSON object")
    return records[0]


@dataclass(frozen=True)
class Preprocessing:
    """What a model's `preprocessor_config.json` asks for: resize, crop the centre, normalize.

    The processors of transformers do the same, but they need torchvision and do not export.
    """

    size: int  # the side of the square that the model sees
    resized: int  # the side before cropping: the shorter one where the aspect is kept, else both
    keeps_aspect: bool
    is_bicubic: bool  # else bilinear
    gain: tuple[float, ...]  # a channel's value is byte x gain + offset
    offset: tuple[float, ...]

    def at_size(self, size: int) -> Self:
        """Returns the preprocessing that shows the same part of a picture in `size` pixels a side."""
        return replace(self, size=size, resized=size * self.resized // self.size)

    def apply(self, pictures: Sequence[Image.Image]) -> Floats:
        """Returns the model's input, as [pictures, 3, size, size]."""
        pixels = np.stack([np.asarray(self._resize_and_crop(picture)) for picture in pictures])
        values = pixels * np.array(self.gain, np.float32) + np.array(self.offset, np.float32)
        return np.asarray(values.transpose(0, 3, 1, 2))

    def _resize_and_crop(self, picture: Image.Image) -> Image.Image:
        shorter = min(picture.size)
        width, height = (
            self.resized * (side if self.keeps_aspect else shorter) // shorter for side in picture.size
        )
        left, top = (width - self.size) // 2, (height - self.size) // 2
        resampling = Image.Resampling.BICUBIC if self.is_bicubic else Image.Resampling.BILINEAR
        return picture.resize((width, height), resampling).crop(
            (left, top, left + self.size, top + self.size)
        )


def read_preprocessing(config: Record) -> Preprocessing:
    size, resized, keeps_aspect = _geometry(config)
    if not MIN_SIZE <= size <= resized <= 2 * MAX_SIZE:
        raise config.error(f"cannot resize to {resized} pixels and then crop {size}")
    resample = config.field("resample").as_number() if config.has("resample") else Image.Resampling.BILINEAR
    if resample not in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
        raise config.error("resample must be 2 (bilinear) or 3 (bicubic)")
    scale = config.field("rescale_factor").as_number() if config.has("rescale_factor") else 1 / 255
    mean, deviation = np.zeros(3), np.ones(3)
    if _is_on(config, "do_normalize"):
        mean, deviation = _channels(config.field("image_mean")), _channels(config.field("image_std"))
    if not deviation.all():
        raise config.error("image_std holds a zero")
    gain = (scale if _is_on(config, "do_rescale") else 1.0) / deviation
    is_bicubic = resample == Image.Resampling.BICUBIC
    return Preprocessing(size, resized, keeps_aspect, is_bicubic, tuple(gain), tuple(-mean / deviation))


def _geometry(config: Record) -> tuple[int, int, bool]:
    """Returns the `size`, `resized` and `keeps_aspect` of a `Preprocessing`."""
    size = config.field("size")
    side = _side(size)
    if config.has("crop_pct") and side < _UNCROPPED_SIZE:
        return side, int(side / max(config.field("crop_pct").as_number(), 1e-3)), True
    if config.has("crop_size") and _is_on(config, "do_center_crop"):
        return _side(config.field("crop_size")), side, not size.has("height")
    return side, side, size.has("shortest_edge") and not config.has("crop_pct")


def _side(size: Record) -> int:
    """Returns the side of a square given as 224, {"shortest_edge": 224} or {"height": 224, "width": 224}."""
    if not isinstance(size.value, dict):
        return int(size.as_number())
    keys = ["shortest_edge"] if size.has("shortest_edge") else ["height", "width"]
    sides = {int(size.field(key).as_number()) for key in keys}
    if len(sides) > 1:
        raise size.error("only models that take square pictures are supported")
    return sides.pop()


def _is_on(config: Record, key: str) -> bool:
    return not config.has(key) or config.field(key).as_flag()


def _channels(values: Record) -> NDArray[np.float64]:
    if len(values.as_list()) != 3:
        raise values.error("expected three numbers, for red, green and blue")
    return np.array([value.as_number() for value in values.items()])


class _Family(NamedTuple):
    """How to load one kind of model from transformers, and where its output holds the features."""

    model_class: str
    features: Callable[[Any], Tensor]  # from the model's output
    load_options: Mapping[str, object] = {}
    call_options: Mapping[str, object] = {}


def _class_token(output: Any) -> Tensor:
    token: Tensor = output.last_hidden_state[:, 0]
    return token


_PLAIN_ATTENTION = {"attn_implementation": "eager"}  # It exports on every version of torch.
_ANY_SIZE = {"interpolate_pos_encoding": True}
_CLIP = _Family(
    "CLIPVisionModelWithProjection", lambda output: output.image_embeds, _PLAIN_ATTENTION, _ANY_SIZE
)
_FAMILIES = {
    "resnet": _Family("ResNetModel", lambda output: output.pooler_output.flatten(1)),
    # A classifier's checkpoint has no weights for ViT's pooling layer, which would then be random.
    "vit": _Family("ViTModel", _class_token, {**_PLAIN_ATTENTION, "add_pooling_layer": False}, _ANY_SIZE),
    "dinov2": _Family("Dinov2Model", _class_token, _PLAIN_ATTENTION),
    "clip": _CLIP,
    "clip_vision_model": _CLIP,
}


class Encoder(torch.nn.Module):
    """A model that turns pictures into features. Its `fingerprint` ties them to runs and bundles."""

    def __init__(self, name: str, size: int | None = None, device: str = "cpu") -> None:
        """Loads the model for pictures of `size` pixels a side, by default its training size."""
        super().__init__()
        if size is not None and not MIN_SIZE <= size <= MAX_SIZE:
            raise InputError(f"the encoder's size must be {MIN_SIZE} to {MAX_SIZE} pixels, not {size}")
        threads = torch.get_num_threads()
        self._device = open_device(device)
        torch.set_num_threads(threads)  # Unlike a policy, an encoder gains from every core.
        checkpoint = find_checkpoint(name)
        kind = checkpoint.config.field("model_type").as_text()
        if kind not in _FAMILIES:
            raise InputError(
                f"--encoder {name}: is a {kind!r} model; the supported kinds are {', '.join(_FAMILIES)}"
            )
        preprocessing = read_preprocessing(checkpoint.preprocessor)
        self.name = name
        self.preprocessing = preprocessing.at_size(size or preprocessing.size)
        self.fingerprint = f"{checkpoint.digest()[:16]}@{self.preprocessing.size}"
        self._family = _FAMILIES[kind]
        self._model = _load(name, checkpoint, self._family).to(self._device)
        self.eval()
        blank = np.zeros((1, 3, self.preprocessing.size, self.preprocessing.size), np.float32)
        try:
            self.width = self.encode(blank).shape[1]
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"--encoder {name}: cannot take {blank.shape[2]}-pixel RGB pictures: {error}"
            ) from None

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns [N, width] features for [N, 3, size, size] preprocessed pixels."""
        return self._family.features(self._model(pixel_values=pixels, **self._family.call_options))

    @torch.no_grad()
    def encode(self, pixels: Floats) -> Floats:
        batches = torch.from_numpy(pixels).split(_BATCH_SIZE)
        return np.concatenate([self(batch.to(self._device)).cpu().numpy() for batch in batches])


def size_in(fingerprint: str) -> int | None:
    """Returns the input size that a fingerprint records, if it has one."""
    size = fingerprint.partition("@")[2]
    return int(size) if size.isascii() and size.isdigit() else None


def _load(name: str, checkpoint: Checkpoint, family: _Family) -> torch.nn.Module:
    import transformers

    # transformers would report each weight of a classifier or a text tower as unused.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = dict(family.load_options)
    if checkpoint.config.has("projection_dim"):  # A whole CLIP keeps this outside its vision settings.
        options["projection_dim"] = checkpoint.config.value["projection_dim"]
    try:
        model, report = getattr(transformers, family.model_class).from_pretrained(
            checkpoint.folder,
            local_files_only=True,
            use_safetensors=True,
            output_loading_info=True,
            **options,
        )
    except Exception as error:  # transformers raises many kinds for damaged or mismatched files
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"--encoder {name}: its files are damaged or do not fit each other: {cause}"
        ) from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"--encoder {name}: its weights lack {len(missing)} tensors, such as {missing[0]}")
    loaded: torch.nn.Module = model.float()
    return loaded


def extract_features(
    index: PanoramaIndex, encoder: Encoder, out: Path, on_panorama: Callable[[], None] = lambda: None
) -> None:
    prepared = _prepared(index.values(), encoder.preprocessing)
    with write_store(out, encoder=encoder.fingerprint, encoder_name=encoder.name) as store:
        for (scan, viewpoint), pixels in zip(index, prepared, strict=True):
            store.add(scan, viewpoint, encoder.encode(pixels))
            on_panorama()


def _prepared(panoramas: Iterable[Panorama], preprocessing: Preprocessing) -> Iterator[Floats]:
    """Yields each panorama's preprocessed views, which threads prepare a few panoramas ahead.

    Decoding and projecting a panorama can take longer than encoding it on a GPU.
    """

    def prepare(panorama: Panorama) -> Floats:
        return preprocessing.apply(panorama.views(preprocessing.resized))

    readers = min(os.cpu_count() or 1, _MAX_READERS)
    ahead: deque[Future[Floats]] = deque()
    with ThreadPoolExecutor(readers) as pool:
        for panorama in panoramas:
            ahead.append(pool.submit(prepare, panorama))
            if len(ahead) > readers:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
