import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.records import Problems
from sim_bridges.data.folder import DataFolder
from tests.sim_bridges.data.folders import RECORD, connectivity, row_house, save

EPISODES = [
    Episode(f"7_{n}", "7", "row", text, ("a", "b", "c"), 1.5) for n, text in enumerate(RECORD["instructions"])
]
RXR = {"en-US": "Walk to the sofa.", "en-IN": "Go ahead.", "hi-IN": "सोफे तक चलिये।", "te-IN": "సోఫా వరకు నడవండి."}


@pytest.mark.parametrize(
    ("graphs", "annotations", "captions"),
    [
        ("connectivity", "R2R_train.json", "captions"),
        ("connectivity", "tasks/R2R/data/R2R_train.json", "captions"),
        ("datasets/R2R/connectivity", "datasets/R2R/annotations/R2R_train_enc.json", "datasets/R2R/captions"),
        ("R2R/connectivity", "R2R/annotations/R2R_train_instr.json", "R2R/observations_list"),
        ("connectivity", "annotations/Mine_train.jsonl", "observations_list"),
    ],
    ids=["ours", "MatterSim and EnvDrop", "DUET", "NavGPT", "another prefix"],
)
def test_known_layouts_are_data_folders(tmp_path, graphs, annotations, captions):
    save(tmp_path / graphs / "row_connectivity.json", connectivity())
    save(tmp_path / annotations, [RECORD])
    save(tmp_path / captions / "row.json", {viewpoint: ["a sofa"] for viewpoint in "abc"})
    folder = DataFolder(tmp_path)
    assert (folder.splits(), folder.episodes("train")) == (["train"], EPISODES)
    assert folder.captioned("row").waypoints["b"].captions == ("a sofa",)


def test_files_saved_carelessly_give_the_same_episodes_and_graph(tmp_path):
    root = tmp_path / "mes données"
    graph = [
        record
        | {"pose": list(map(str, record["pose"])), "unobstructed": list(map(int, record["unobstructed"]))}
        for record in connectivity()
    ]
    save(root / "connectivity/cafe\u0301_connectivity.json", graph)
    record = RECORD | {"scan": "caf\u00e9", "path_id": "7", "heading": "1.5", "mood": None}
    (root / "R2R_train.json").write_bytes(gzip.compress(f"\ufeff\r\n{json.dumps(record)}\r\n\r\n".encode()))
    folder = DataFolder(root)
    episodes = folder.episodes("train", ["cafe\u0301"])
    assert [(e.instr_id, e.heading, e.path) for e in episodes] == [
        (e.instr_id, 1.5, e.path) for e in EPISODES
    ]
    assert folder.graph("caf\u00e9").distance("a", "c") == 8


def test_two_files_for_one_split_are_refused_unless_the_folder_says_which(tmp_path):
    for name in ("mixed", "R2R"):
        save(row_house(tmp_path / name) / "R4R_train.json", [RECORD | {"path_id": 8}])
    with pytest.raises(InputError, match=r"R2R_train\.json and .*R4R_train\.json could each be the split"):
        DataFolder(tmp_path / "mixed").episodes("train")
    assert DataFolder(tmp_path / "mixed").episodes("R4R_train")[0].path_id == "8"
    assert DataFolder(tmp_path / "R2R").episodes("train") == EPISODES


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"path": ["a", "q"]}, ", path: waypoint 'q' is not in the graph of row"),
        ({"path": ["c", "x"]}, ", path: waypoint 'x' is excluded from"),
        ({"path": ["a", "c"]}, ", path: there is no edge from 'a' to 'c'"),
        ({"path": []}, ", path: has 0 waypoints"),
        ({"path": "abc"}, ", path: expected a list"),
        ({"instructions": ["Go.", " "]}, r", instructions\[1\]: the instruction is empty"),
        ({"instructions": ["x" * 100_001]}, r", instructions\[0\]: longer than the limit"),
        ({"instructions": []}, ": has no instructions"),
        ({"path_id": "7"}, ": duplicate id '7_0', first used in record 1"),
        ({"heading": None}, ": 'heading' is missing"),
        ({"scan": "roww"}, ", scan: 'roww' has no graph; did you mean 'row'"),
    ],
)
def test_a_wrong_record_is_named_with_its_file_and_cause(tmp_path, change, cause):
    row_house(tmp_path, [RECORD, RECORD | {"path_id": 8} | change])
    with pytest.raises(InputError, match=f"R2R_train.json: record 2{cause}"):
        DataFolder(tmp_path).episodes("train")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": "a"}, "duplicate id 'a'"),
        ({"pose": [0] * 12}, "expected 16 values"),
        ({"unobstructed": [True]}, "expected 4 values"),
        ({"unobstructed": [False] * 4}, "but not the way back"),
    ],
)
def test_a_wrong_graph_is_refused(tmp_path, change, cause):
    graph = connectivity()
    graph[1] |= change
    save(tmp_path / "connectivity/row_connectivity.json", graph)
    with pytest.raises(InputError, match=f"row_connectivity.json: record .*{cause}"):
        DataFolder(tmp_path).graph("row")


def test_mistyped_names_and_missing_captions_get_advice(tmp_path):
    folder = DataFolder(row_house(tmp_path))
    with pytest.raises(InputError, match="did you mean 'train'"):
        folder.episodes("trian")
    with pytest.raises(InputError, match="did you mean 'row'"):
        folder.episodes("train", ["rows"])
    with pytest.raises(InputError, match="--features none"):
        folder.captioned("row")
    save(tmp_path / "captions/row.json", {"a": ["a sofa"], "c": ["a bed"]})
    with pytest.raises(InputError, match=r"row\.json: viewpoint b: has no list of captions"):
        folder.captioned("row")


def test_rxr_is_filtered_by_language(tmp_path):
    guide = [
        RECORD | {"instructions": None, "instruction_id": n, "language": tag, "instruction": text}
        for n, (tag, text) in enumerate(RXR.items())
    ]
    save(row_house(tmp_path) / "rxr_val_seen_guide.jsonl", guide)
    save(tmp_path / "rxr_val_seen_follower.jsonl", [{"demonstration_id": 1}])
    folder = DataFolder(tmp_path)
    assert folder.splits() == ["train", "val_seen"]
    assert {episode.language: episode.instruction for episode in folder.episodes("val_seen")} == RXR
    for languages, ids in ((["en"], "01"), (["en_in"], "1"), (["te", "hi-IN"], "23")):
        assert [episode.instr_id for episode in folder.episodes("val_seen", languages=languages)] == list(ids)
    with pytest.raises(InputError, match="no instruction in 'h', only in en-IN, en-US, hi-IN, te-IN"):
        folder.episodes("val_seen", languages=["h"])


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "1", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "path"]), inner),
    max_leaves=5,
)


@given(key=st.sampled_from([*RECORD, *connectivity()[0], "episodes", "instruction", "language"]), junk=JUNK)
def test_junk_in_any_field_gives_episodes_or_a_problem(tmp_path_factory, key, junk):
    root = row_house(tmp_path_factory.mktemp("junk"), [RECORD | {key: junk}])
    save(root / "connectivity/row_connectivity.json", [record | {key: junk} for record in connectivity()])
    problems = Problems()
    assert DataFolder(root).sound_episodes("train", problems) or problems
