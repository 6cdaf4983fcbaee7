"""Finds a house's mesh, and explains one that does not load."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shared.errors import InputError

_FOLDERS = (".", "mp3d", "scene_datasets/mp3d")


def find_scene(data: Path, scenes: Path | None, scan: str) -> Path:
    """Without `scenes`, it is looked for in the data folder's own."""
    root = scenes or data / "scenes"
    for folder in _FOLDERS:
        for file in (root / folder / scan / f"{scan}.glb", root / folder / f"{scan}.glb"):
            if file.is_file():
                return file.absolute()
    raise InputError(
        f"{root}: has no mesh of {scan}; give --scenes DIR, a folder with {scan}/{scan}.glb or {scan}.glb. "
        "Matterport3D's meshes are the `habitat` task of its download script"
    )


@contextmanager
def loading(scene: Path) -> Iterator[None]:
    try:
        yield
    except (AssertionError, RuntimeError) as error:  # habitat-sim's checks raise the first
        cause = str(error).removeprefix("ESP_CHECK failed: ")
        raise InputError(f"{scene}: habitat-sim cannot load it ({cause}); copy or export it again") from None
