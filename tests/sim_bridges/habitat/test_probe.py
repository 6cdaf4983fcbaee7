import sys

import pytest

from shared.errors import InputError, MissingError
from sim_bridges.habitat.library import find_scene
from sim_bridges.habitat.probe import find_renderer, probe

ENDS_THE_PROCESS = """
import os, sys
Simulator = None
__version__ = "0"
def CameraSensorSpec():
    print("cannot get default EGL display", file=sys.stderr, flush=True)
    os._exit(1)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides any real habitat-sim, and puts a module with this source in its place."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "habitat_sim", None)  # so that what was there comes back

    def write(source):
        (tmp_path / "habitat_sim.py").write_text(source)
        del sys.modules["habitat_sim"]

    find_renderer.cache_clear()
    yield write
    find_renderer.cache_clear()


def test_an_absent_habitat_says_where_to_get_it(install):
    with pytest.raises(MissingError, match=r"not installed; install habitat-sim 0\.3"):
        probe()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libEGL.so.1: no such file')", r"does not load \(libEGL\.so\.1"),
        ("import absent_dependency", "does not load .No module named 'absent_dependency'"),
        ("", "is not a built habitat-sim"),
        (ENDS_THE_PROCESS, r"cannot render here \(cannot get default EGL display\); install"),
    ],
)
def test_a_broken_habitat_gives_a_message_and_this_process_lives(install, source, cause):
    install(source)
    with pytest.raises(MissingError, match=cause):
        probe()


def test_a_scene_is_found_in_habitats_own_layout_or_asked_for(tmp_path):
    with pytest.raises(InputError, match="has no mesh of flat; give --scenes DIR"):
        find_scene(tmp_path, None, "flat")
    scene = tmp_path / "scene_datasets" / "mp3d" / "flat" / "flat.glb"
    scene.parent.mkdir(parents=True)
    scene.touch()
    assert {find_scene(tmp_path, folder, "flat") for folder in scene.parents[1:4]} == {scene}
