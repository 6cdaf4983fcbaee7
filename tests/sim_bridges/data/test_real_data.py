import gzip
import json
import math

import pytest

from shared.errors import InputError
from shared.navigation.metrics import score_episode
from shared.navigation.views import view_index
from shared.site.demonstrations import holds_continuous_episodes
from sim_bridges.data.folder import DataFolder


@pytest.fixture(scope="module")
def r2r(real_data):
    return DataFolder(real_data / "r2r")


@pytest.fixture(scope="module")
def formats(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for path in [*(real_data / "formats").iterdir(), real_data / "r2r/connectivity"]:
        (folder / path.name).symlink_to(path)
    return DataFolder(folder)


def test_candidates_equal_mattersims_at_every_viewpoint(r2r, real_data):
    with gzip.open(real_data / "reference/mattersim_candidates.jsonl.gz") as lines:
        recorded = [json.loads(line) for line in lines]
    graphs = {scan: r2r.graph(scan) for scan in r2r.scans()}
    assert len(recorded) == sum(len(graph.viewpoints) for graph in graphs.values()) == 10_567
    for record in recorded:
        ours = {found.viewpoint: found for found in graphs[record["scan"]].candidates(record["viewpoint"])}
        assert ours.keys() == {theirs["viewpoint"] for theirs in record["candidates"]}
        for theirs in record["candidates"]:
            found = ours[theirs["viewpoint"]]
            assert view_index(found.heading, found.elevation) == theirs["view_index"]
            assert abs(math.remainder(found.heading - theirs["heading"], math.tau)) < 1e-3
            assert abs(found.elevation - theirs["elevation"]) < 1e-3


def test_r2r_has_its_published_sizes(r2r):
    sizes = {split: len(r2r.episodes(split)) for split in r2r.splits()}
    assert sizes == {"train": 14_039, "val_seen": 1021, "val_unseen": 2349, "test": 4173}


def test_real_rxr_records_are_read(formats):
    assert [(e.instr_id, e.language) for e in formats.episodes("train")] == [("0", "en-US"), ("6", "hi-IN")]
    assert formats.episodes("train", languages=["hi"])[0].instruction.startswith("भोजनकक्ष")


def test_r4r_paths_have_their_stated_lengths_and_are_not_shortest(formats):
    records = json.loads(formats.annotation_file("R4R_val_seen").read_text())
    episodes = {episode.path_id: episode for episode in formats.episodes("R4R_val_seen")}
    assert len(episodes) == len(records) == 115
    scores = [score_episode(formats.graph(e.scan), e, e.path) for e in episodes.values()]
    assert [score["tl"] for score in scores] == pytest.approx([r["distance"] for r in records], abs=0.02)
    assert {(score["cls"], score["ndtw"]) for score in scores} == {(100, 100)}
    assert sum(score["spl"] < 99 for score in scores) > 100


def test_r2r_ce_is_recognised_and_sent_to_habitat(formats):
    assert holds_continuous_episodes(formats.annotation_file("R2R_VLNCE_val_seen"))
    assert not holds_continuous_episodes(formats.annotation_file("R4R_val_seen"))
    with pytest.raises(InputError, match="--sim habitat"):
        formats.episodes("R2R_VLNCE_val_seen")
