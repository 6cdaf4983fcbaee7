"""Finds an encoder's files, in a folder or on the Hugging Face hub. Only JSON and safetensors are read."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from shared.errors import InputError, did_you_mean
from shared.records import Problems, Record, read_records

NAMED = {
    "resnet152": ("microsoft/resnet-152", "main"),
    # Its main branch holds pickles only. This commit is the hub's conversion of them to safetensors.
    "clip": ("openai/clip-vit-base-patch32", "c237dc49a33fc61debc9276459120b7eac67e7ef"),
}

_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_UNHASHED_KEYS = ("transformers_version", "_name_or_path")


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
