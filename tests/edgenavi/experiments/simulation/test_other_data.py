import gzip
import json
import shutil

import numpy as np

from edgenavi.experiments.simulation.summary import read_summary
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.store import write_store
from tests.edgenavi.experiments.simulation.tiny import TINY

SENTENCES = {
    "en-IN": "Turn left and walk past the sofa. ",
    "hi-IN": "बाएं मुड़ें और सोफ़े के पास से आगे बढ़ें। ",
    "te-IN": "ఎడమవైపు తిరిగి సోఫా దాటి నడవండి. ",
}


def test_a_run_completes_on_long_rxr_instructions_in_three_scripts(cli, small_houses, tmp_path):
    data = shutil.copytree(small_houses, tmp_path / "rxr", ignore=shutil.ignore_patterns("R2R_*"))
    for split in ("train", "val_seen"):
        paths = [
            r for r in json.loads((small_houses / f"R2R_{split}.json").read_text()) if r["scan"] == "house01"
        ]
        records = [
            {key: record[key] for key in ("path_id", "scan", "heading")}
            | {"path": record["path"] + record["path"][-2:-4:-1], "language": tag, "instruction": text * 40}
            for record in paths
            for tag, text in SENTENCES.items()
        ]
        lines = (json.dumps({"instruction_id": n, **record}) + "\n" for n, record in enumerate(records))
        (data / f"rxr_{split}_guide.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode()))
    for name, languages, count in [("all", [], 3), ("hindi", ["--language", "hi"], 1)]:
        cli("simulate", "--data", data, "--out", tmp_path / name, *TINY, "--rounds", 2, *languages)
        house = read_summary(tmp_path / name).houses["house01"]
        assert (house.train_episodes, house.personal["episodes"]) == (8 * count, len(paths) * count)


def test_the_paper_preset_completes_rounds_on_resnet_wide_features(cli, small_houses, tmp_path):
    folder, random = DataFolder(small_houses), np.random.default_rng(0)
    with write_store(tmp_path / "wide.features", encoder="", encoder_name="") as store:
        for scan in ("house01", "house04"):
            for viewpoint in folder.graph(scan).viewpoints:
                store.add(scan, viewpoint, random.random((36, 2048), np.float32))
    brief = [
        "--set",
        "training.epochs=1",
        "--set",
        "personal.select_steps=1",
        "--set",
        "personal.fuse_steps=1",
    ]
    arguments = ["--preset", "paper", "--features", tmp_path / "wide.features", "--scans", "house01", *brief]
    done = cli(
        "simulate", "--data", small_houses, "--out", tmp_path / "run", "--rounds", 2, *arguments, "--json"
    )
    result = json.loads(done.stdout)
    assert result["rounds"] == 2 and result["parameters"] > 10_000_000
    shutil.rmtree(tmp_path / "run")
