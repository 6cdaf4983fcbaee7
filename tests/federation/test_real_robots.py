"""`coordinator serve` and `join`, as processes, with the real learner and a listener on all topics."""

import hashlib
import json
import re
from collections import defaultdict

import pytest

from coordinator.run import read_global, read_status
from shared.mqtt.connection import Received
from shared.protocol.codec import decode
from shared.weights import layers_of
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses
from tests.brokers import Mosquitto, wait_until
from tests.links import connected

pytest.importorskip("torch")

SCANS = ("house01", "house02")
SMALL = ["model.hidden=16", "model.word_width=8", "features.width=32", "personal.warmup_share=0"]
SMALL += ["personal.threshold=0", "personal.plain_share=0"]  # so that some layers are personal by choice
SETTINGS = ["--rounds", 3, "--min-clients", 2, *(f"--set={setting}" for setting in SMALL)]
FIELDS = {
    "announcement": {"state"},
    "poll": {"newcomer"},
    "will": set(),
    "report": {"ticket", "activity", "offer", "problem", "revision", "health", "outlived"},
    "standby": {"ticket", "continuous", "name_taken"},
    "invite": {"ticket", "settings", "model", "included", "deflated", "last"},
    "receipt": {"ticket", "refusal"},
    "want": {"sha256", "spans", "joined"},
    "chunk": {"sha256", "offset", "crc32"},
}


def everything_heard(listener):
    listener.publish("end", b"")
    events = iter(lambda: listener.receive(60), Received("end", b""))
    return [event for event in events if isinstance(event, Received)]


def blobs_in(traffic):
    """Returns each blob by topic and round, and checks that all traffic is in known fields."""
    parts = defaultdict(dict)
    for message in traffic:
        if message.topic == "edgenavi/default/echo/coordinator%40default":  # which no robot writes or reads
            continue
        line, _, body = message.payload.partition(b"\n")
        header = json.loads(line)
        assert header.keys() == {"type", "protocol", "run", "round"} | FIELDS[header["type"]]
        assert bool(body) == (header["type"] == "chunk")
        assert (header.get("offer") or {}).keys() <= {"update", "episodes"}
        if body:
            parts[message.topic, header["round"], header["sha256"]][header["offset"]] = body
    blobs = {key: b"".join(chunks[offset] for offset in sorted(chunks)) for key, chunks in parts.items()}
    assert all(hashlib.sha256(blob).hexdigest() == key[2] for key, blob in blobs.items())
    return {key[:2]: decode(blob) for key, blob in blobs.items()}


def assert_nothing_personal_in(traffic, robots, run, data):
    blobs, tensors, kept_by_choice = blobs_in(traffic), read_global(run).keys(), set()
    layers = set(layers_of(tensors))
    assert all(blob.keys() <= tensors for blob in blobs.values())  # so neither a, W nor moments
    for scan, process in robots.items():
        turns = re.findall(r"round (\d) of 3: .* kept (.*)", process.log.read_text())
        assert len(turns) == 3
        for number, kept in turns:
            personal = set(kept.split(", ")) - {"no layer"}
            withheld = {"word_embedding"} if scan == SCANS[0] else set()
            assert (
                set(layers_of(blobs[f"edgenavi/default/up/{scan}", int(number)]))
                == layers - personal - withheld
            )
            assert "critic" in personal or scan != SCANS[0]
            kept_by_choice |= personal - {"critic"}
        assert (f"edgenavi/default/up/{scan}", 4) not in blobs
    assert kept_by_choice

    heard = b"\n".join(message.topic.encode() + message.payload for message in traffic)
    episodes = DataFolder(data).episodes("train")
    secrets = {text for episode in episodes for text in (episode.instruction[:20], *episode.path)}
    assert not [text for text in secrets if text.encode() in heard]


def test_nothing_personal_travels_on_any_topic(tmp_path, cli, spawn):
    data, run = tmp_path / "data", tmp_path / "run"
    write_houses(data, houses=2, unseen=1, paths=8, seed=0)
    cli("coordinator", "init", run, *SETTINGS)
    with Mosquitto(tmp_path) as broker, connected(broker.url, "#") as listener:
        serving = spawn("edgenavi", "coordinator", "serve", run, "--broker", broker.url)
        robots = {}
        for scan, flags in zip(SCANS, (["--pin", "critic"], ["--share-words"]), strict=True):
            flags += ["--broker", broker.url, "--data", data, "--scan", scan, "--state", tmp_path / scan]
            robots[scan] = spawn("edgenavi", "join", *flags)
        for process in (*robots.values(), serving):
            assert process.wait(240) == 0, process.log.read_text()
        assert_nothing_personal_in(everything_heard(listener), robots, run, data)


def test_sigterm_ends_a_robot_cleanly_in_the_middle_of_training(tmp_path, cli, spawn):
    write_houses(tmp_path / "data", houses=1, unseen=1, paths=8, seed=0)
    cli("coordinator", "init", tmp_path / "run", "--set", "training.epochs=1000")
    with Mosquitto(tmp_path) as broker:
        spawn("edgenavi", "coordinator", "serve", tmp_path / "run", "--broker", broker.url)
        flags = "--broker", broker.url, "--data", tmp_path / "data", "--state", tmp_path / "state", "--json"
        robot = spawn("edgenavi", "join", *flags)

        def activities():
            return {client.name: client.activity for client in read_status(tmp_path / "run").clients}

        wait_until(lambda: activities() == {"house01": "training"}, 200)
        robot.terminate()
        assert robot.wait(60) == 0
        assert json.loads(robot.log.read_text().splitlines()[-1]) == {
            "name": "house01",
            "done": False,
            "turns": 0,
        }
        wait_until(lambda: activities() == {"house01": "left"})
