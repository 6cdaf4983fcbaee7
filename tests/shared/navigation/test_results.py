import json

import pytest

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.results import read_results, score_results, write_results

GRAPH = Graph("row", "1234", [(0, 4 * y, 0) for y in range(4)], [(0, 1), (1, 2), (2, 3)], excluded=["5"])
EPISODES = [Episode(str(number), "p", "row", "go", tuple("123"), 0.0) for number in (7, 8)]


def save(tmp_path, entries):
    (tmp_path / "results.json").write_text(json.dumps(entries))
    return tmp_path / "results.json"


def test_results_are_written_in_the_leaderboard_format(tmp_path):
    write_results(tmp_path / "new/r.json", {"7": [("1", 0.5, 0.0)]})
    assert json.loads((tmp_path / "new/r.json").read_text()) == [
        {"instr_id": "7", "trajectory": [["1", 0.5, 0]]}
    ]


@pytest.mark.parametrize(
    "entry",
    [
        {"instr_id": "7", "trajectory": [["1", 0, 0], ["2", 0.5, 0], ["3", 1, 0], ["4", 1, 0]]},
        {"instr_id": 7, "trajectory": [[n, "0.5", "0"] for n in (1, 2, 3, 4)], "note": "extra"},
        {"instr_id": "7", "trajectory": [["1"], ["2", "3", "4"]]},
        {"instruction_id": 7, "path": ["1", "2", "3", "4"]},
    ],
)
def test_each_variant_of_the_format_gives_the_same_viewpoints(tmp_path, entry):
    assert read_results(save(tmp_path, [entry])) == {"7": ["1", "2", "3", "4"]}


def test_a_partial_file_is_scored_on_what_it_has(tmp_path):
    file = save(tmp_path, [{"instr_id": name, "trajectory": list("123")} for name in ("7", "other")])
    metrics, missing, extra = score_results(file, EPISODES, lambda scan: GRAPH)
    assert (metrics["episodes"], metrics["sr"], missing, extra) == (1, 100, ["8"], ["other"])


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([("7", "23")], "episode 7: starts at '2', and the episode starts at '1'"),
        ([("7", "13")], "episode 7: there is no edge from '1' to '3'"),
        ([("7", "15")], "episode 7: waypoint '5' is excluded"),
        ([("7", "19")], "episode 7: waypoint '9' is not in"),
        ([("7", "")], "record 1, trajectory: has 0 steps"),
        ([("7", "1"), ("7", "12")], "record 2: duplicate id '7'"),
        ([("other", "1")], "none of its 1 episodes"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, entries, cause):
    file = save(tmp_path, [{"instr_id": name, "trajectory": list(steps)} for name, steps in entries])
    with pytest.raises(InputError, match=f"results.json: {cause}"):
        score_results(file, EPISODES, lambda scan: GRAPH)
