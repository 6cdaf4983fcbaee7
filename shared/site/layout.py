"""Finds the files of a data folder, in our layout and in those of the well-known VLN code bases."""

import glob
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from shared.errors import InputError, did_you_mean

# DUET and NavGPT keep everything under datasets/R2R; Matterport3DSimulator and EnvDrop use tasks/R2R/data.
_ROOTS = (".", "R2R", "datasets/R2R")
ANNOTATION_FOLDERS = (".", "annotations", "tasks/R2R/data", "train", "val_seen", "val_unseen", "test")
# Only where there are no other annotations: beside the graphs, in DUET, and in REVERIE's repository.
_REVERIE_FOLDERS = (
    "REVERIE",
    "reverie",
    "REVERIE/annotations",
    "datasets/REVERIE/annotations",
    "tasks/REVERIE/data_v2",
    "tasks/REVERIE/data",
)
GRAPH_FOLDERS = ("connectivity", "waypoints")
CAPTION_FOLDERS = ("captions", "observations_list")

JSON_FILE = re.compile(r"([^.].*?)\.(?:jsonl?|ndjson)(?:\.gz)?", re.IGNORECASE)
_ANNOTATIONS = re.compile(
    r"(?:(?P<known>r2r_vlnce|r2r|r4r|rxr)_|(?P<other>(?!train_|val_|test_)[^_]+)_(?=train|val|test))?"
    r"(?P<split>.+?)(?P<copy>_enc(?:_xlmr)?|_instr)?",
    re.IGNORECASE,
)
_SET_ASIDE = ".set-aside.jsonl"
_USUAL_SPLIT = re.compile(r"(train|val|test)(_.*)?")


class _Annotations(NamedTuple):
    split: str
    rank: tuple[bool, bool, str]  # among the files of one split, the lowest is used
    listed: bool  # whether its name alone shows that it holds annotations
    stem: str
    path: Path


def graph_files(folder: Path) -> dict[str, list[Path]]:
    return _by_scan(_json_files(_houses_folder(folder), GRAPH_FOLDERS), "_connectivity")


def caption_files(folder: Path) -> dict[str, list[Path]]:
    own = list(_json_files(folder, CAPTION_FOLDERS))
    return _by_scan(own or _json_files(_houses_folder(folder), CAPTION_FOLDERS), "")


def split_names(folder: Path) -> list[str]:
    aside = {file.name.split(".")[-3] for file in folder.glob(f"maps/*.*{_SET_ASIDE}")}
    return sorted({file.split for file in _annotations(folder) if file.listed} | aside)


def split_files(folder: Path, split: str) -> list[Path]:
    """Returns the files that hold a split: its own, and then any that were set aside from it."""
    aside = sorted(folder.glob(f"maps/*.{glob.escape(split)}{_SET_ASIDE}"))
    own = annotation_file(folder, split, may_be_new=split == "train")
    return [own] * own.exists() + aside


def is_set_aside(file: Path) -> bool:
    return file.name.endswith(_SET_ASIDE)


def annotation_file(folder: Path, split: str, *, may_be_new: bool = False) -> Path:
    """Returns the file of a split. A file's own name, such as R4R_val_seen, also serves as a split."""
    files = _annotations(folder)
    name = unicodedata.normalize("NFC", split)
    found = [f for f in files if f.split == name.lower()] or [
        f for f in files if name in (f.stem, f.path.name)
    ]
    if not found:
        names = split_names(folder)
        if may_be_new or split in names:
            return folder / f"{split}.jsonl"
        advice = did_you_mean(split, names) if names else f"expected R2R_{split}.json or {split}.jsonl"
        raise InputError(f"{folder}: has no annotations for the split {split!r}; {advice}")
    best = min(file.rank for file in found)
    return only([file.path for file in found if file.rank == best], f"the split {split!r}")


def passed_over(folder: Path, split: str) -> list[Path]:
    """Returns the files that are named for this split too, and are not used for it."""
    used = annotation_file(folder, split)
    return [file.path for file in _annotations(folder) if file.split == split and file.path != used]


def listed_files(folder: Path) -> set[Path]:
    return {file.path for file in _annotations(folder) if file.listed}


def files_in(folder: Path, subfolders: Iterable[str]) -> Iterator[Path]:
    places = [folder / root / subfolder for root in _ROOTS for subfolder in subfolders]
    # One folder can be reached twice, through a link.
    for place in {place.resolve(): place for place in reversed(places) if place.is_dir()}.values():
        yield from sorted(place.iterdir())


def only(files: list[Path], subject: str) -> Path:
    if len(files) > 1:
        raise InputError(f"{' and '.join(map(str, files))} could each be {subject}; keep only one there")
    return files[0]


def _houses_folder(folder: Path) -> Path:
    """Returns the folder with the graphs. A folder of REVERIE's files borrows R2R's, from beside it."""
    if any(_json_files(folder, GRAPH_FOLDERS)):
        return folder
    if not any(file.stem.lower().startswith("reverie_") for file in _annotations(folder)):
        return folder
    parent = folder.resolve().parent
    return next((each for each in (parent, parent / "r2r") if any(_json_files(each, GRAPH_FOLDERS))), folder)


def _annotations(folder: Path) -> list[_Annotations]:
    files = _annotations_in(folder, ANNOTATION_FOLDERS)
    for subfolder in _REVERIE_FOLDERS:
        if not any(file.listed for file in files):
            files += _annotations_in(folder, [subfolder])
    return files


def _annotations_in(folder: Path, subfolders: Iterable[str]) -> list[_Annotations]:
    files = []
    for stem, path in _json_files(folder, subfolders):
        parts = _ANNOTATIONS.fullmatch(stem)
        if parts is None or stem.endswith("_gt"):  # R2R-CE keeps its step-by-step answers in <split>_gt
            continue
        split = parts["split"].lower().removesuffix("_guide")
        data_set = (parts["known"] or parts["other"] or "").lower()
        # DUET keeps R4R beside R2R in a folder named R2R, and tokenized copies beside the originals.
        names_folder = data_set in (path.parent.name.lower(), path.absolute().parent.parent.name.lower())
        rank = (parts["other"] is not None, not names_folder, (parts["copy"] or "").lower())
        listed = bool(parts["known"] or _USUAL_SPLIT.fullmatch(split)) and not split.endswith("_follower")
        files.append(_Annotations(split, rank, listed, stem, path))
    return files


def _by_scan(files: Iterable[tuple[str, Path]], suffix: str) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for stem, path in files:
        found[stem.removesuffix(suffix)].append(path)
    return dict(found)


def _json_files(folder: Path, subfolders: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Yields each JSON file with its name less the extensions, in NFC since macOS decomposes accents."""
    for path in files_in(folder, subfolders):
        if name := JSON_FILE.fullmatch(unicodedata.normalize("NFC", path.name)):
            yield name[1], path
