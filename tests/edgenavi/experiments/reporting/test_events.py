import errno
import struct

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from edgenavi.experiments.reporting.events import live_events
from edgenavi.experiments.reporting.report import write_events
from edgenavi.experiments.simulation.summary import write_summary
from shared.errors import StorageError
from tests.edgenavi.experiments.reporting.runs import record, summary, write_comparison, write_run


def scalars(folder):
    """Returns the points by tag. A record is its length, a checksum, an event and another checksum."""
    found = {}
    for file in folder.glob("*tfevents*"):
        data = file.read_bytes()
        while data:
            (length,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def fill_disk(monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordWriter, "flush", refuse)


def test_a_runs_scalars_are_written_once_however_often_it_is_reported(tmp_path):
    run = write_run(tmp_path / "run", [record(1), record(2, missing=("b",))])
    write_summary(run, summary())
    for _ in range(2):
        write_events(run, tmp_path / "events")
    found = scalars(tmp_path / "events")
    assert found["bytes/up"] == [(1, 1000), (2, 2000)]
    assert found["clients/included"] == [(1, 2), (2, 1)]
    assert found["val_seen/global_sr"] == [(5, 10), (10, 20), (15, 30)]
    assert found["val_seen/personal_sr"] == [(5, 20), (10, 40), (15, 60)]


def test_each_run_of_a_comparison_gets_a_folder(tmp_path):
    write_comparison(tmp_path / "all", [summary(method="fedavg"), summary(seed=1)])
    write_events(tmp_path / "all", tmp_path / "events")
    for name in ("fedavg/seed-0", "pfednavi/seed-1"):
        assert scalars(tmp_path / "events" / name)["val_seen/global_sr"][-1] == (15, 30)


def test_live_events_show_at_once_and_a_restart_adds_to_them(tmp_path):
    for number in (1, 2):
        with live_events(tmp_path) as events:
            events.add_round(record(number))
            assert len(scalars(tmp_path)["bytes/down"]) == number


def test_a_full_disk_ends_the_live_log_but_not_the_run(tmp_path, monkeypatch):
    with live_events(tmp_path) as events:
        events.add_sr(5, "global", 10)
        fill_disk(monkeypatch)
        events.add_sr(10, "global", 20)
        monkeypatch.undo()
        events.add_sr(15, "global", 30)
    steps = [step for step, _ in scalars(tmp_path)["val_seen/global_sr"]]
    assert 5 in steps and 15 not in steps


def test_a_full_disk_fails_a_report_and_keeps_the_earlier_events(tmp_path, monkeypatch):
    write_summary(tmp_path, summary())
    write_events(tmp_path, tmp_path / "events")
    [earlier] = (tmp_path / "events").iterdir()
    fill_disk(monkeypatch)
    with pytest.raises(StorageError, match="No space left"):
        write_events(tmp_path, tmp_path / "events")
    assert earlier.exists()


def test_without_a_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with live_events(None) as events:
        events.add_round(record(1))
    assert not list(tmp_path.iterdir())
