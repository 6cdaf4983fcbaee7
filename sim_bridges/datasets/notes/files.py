"""Files that seem meant to be read, and are not."""

import re
from collections.abc import Iterator

from sim_bridges.data import layout
from sim_bridges.data.folder import DataFolder

_TABLE = re.compile(
    r"\.(csv|tsv|txt|xlsx?|ods|ya?ml|toml|xml|geojson|parquet|pkl|json5|jsonc|jl|zip)(\.gz)?$", re.I
)
_SPLIT = re.compile(
    r"([^_]+_)?(train(ing)?|val(id(ation)?)?([-_ ]?(un)?seen)?|test(ing)?|demo(nstration)?s)", re.I
)


def about_files(folder: DataFolder) -> Iterator[str]:
    annotations = layout.listed_files(folder.path)
    for path in layout.files_in(folder.path, layout.ANNOTATION_FOLDERS):
        if path not in annotations and _SPLIT.fullmatch(path.name.partition(".")[0]):
            if _TABLE.search(path.name):
                yield f"{path}: not used, as annotations are read only from .json and .jsonl files"
            elif layout.JSON_FILE.fullmatch(path.name):
                yield f"{path}: used only if --split names it; did you mean train, val_seen or val_unseen?"
    for path in layout.files_in(folder.path, layout.GRAPH_FOLDERS + layout.CAPTION_FOLDERS):
        if _TABLE.search(path.name) and not path.name.lower().startswith((".", "scans.", "readme.")):
            yield f"{path}: not used, as graphs and captions are read only from .json and .jsonl files"
    scans = folder.scans()
    if not all(map(folder.is_matterport, scans)):  # published captions may cover more houses than are used
        for scan, files in layout.caption_files(folder.path).items():
            if scan not in scans:
                yield f"{files[0]}: not used, as there is no graph of {scan}"
