import math

import pytest

from shared.errors import InputError
from shared.navigation.views import VIEW_HEADINGS, view_index
from sim_bridges.data.folder import DataFolder
from sim_bridges.habitat.continuous import read_continuous_episodes
from tests.sim_bridges.habitat.scenery import continuous_episode, write_continuous, write_yard


def test_the_real_samples_poses_are_r2rs_viewpoints_and_snapped_headings(real_data, tmp_path):
    (tmp_path / "connectivity").symlink_to(real_data / "r2r" / "connectivity")
    (tmp_path / "val_seen.json.gz").symlink_to(real_data / "formats" / "R2R_VLNCE_val_seen.json.gz")
    originals = {episode.path_id: episode for episode in DataFolder(real_data / "r2r").episodes("val_seen")}
    episodes = read_continuous_episodes(folder := DataFolder(tmp_path), "val_seen")
    assert len(episodes) == 778
    for episode in episodes:
        original = originals[episode.path_id]
        assert (episode.scan, episode.path[1:]) == (original.scan, original.path[1:])
        if episode.path_id != "2240":
            assert episode.path[0] == original.path[0]
        else:  # R2R-CE moved this start 35 cm, to 12 cm from a neighbour that leads on just as well
            assert folder.graph(episode.scan).distance(episode.path[0], original.path[0]) < 0.4
        snapped = VIEW_HEADINGS[view_index(original.heading, 0.0)]
        assert math.remainder(episode.heading - snapped, math.tau) == pytest.approx(0, abs=1e-6)


def test_an_episode_gets_the_nearest_viewpoints_and_a_test_split_only_its_start(tmp_path):
    route = (-1.1, 0.1), (1, 0), (5, 2.8)
    hindi = {"instruction_text": "दीवार के पार जाएँ", "language": "hi-IN"}
    secret = continuous_episode(2, *route, goals=None, reference_path=None, instruction=hindi)
    write_continuous(write_yard(tmp_path), "test", continuous_episode(1, *route), secret)
    first, second = read_continuous_episodes(DataFolder(tmp_path), "test")
    assert (first.instr_id, first.path, second.path) == ("1", ("west", "east", "corner"), ("west",))
    assert (first.heading, first.route[-1]) == (pytest.approx(math.pi / 2), (5, 0.1, -2.8))
    assert read_continuous_episodes(DataFolder(tmp_path), "test", ["yard"], ["hi"]) == [second]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start_rotation": [0, 0, 1]}, r"episodes\[1\], start_rotation: expected 4 numbers"),
        ({"start_position": [0, 4, 0]}, "from the nearest viewpoint"),
        ({"scene_id": "mp3d/yarn/yarn.glb"}, "no site 'yarn'; did you mean 'yard'"),
        ({"instruction": {"instruction_text": " "}}, "the instruction is empty"),
        ({"episode_id": "1"}, "duplicate id '1'"),
    ],
)
def test_a_bad_episode_is_named(tmp_path, changes, cause):
    route = (-1, 0), (1, 0)
    episodes = continuous_episode(1, *route), continuous_episode(2, *route, **changes)
    write_continuous(write_yard(tmp_path), "val_seen", *episodes)
    with pytest.raises(InputError, match=cause):
        read_continuous_episodes(DataFolder(tmp_path), "val_seen")
