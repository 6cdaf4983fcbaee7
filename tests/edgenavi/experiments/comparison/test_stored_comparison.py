"""The sample was written by the first release. Every later one must open it."""

import json
from pathlib import Path

import pytest

from edgenavi.experiments.comparison.table import read_table
from edgenavi.experiments.simulation.summary import (
    SCORES_FILE,
    RoundScore,
    append_score,
    read_scores,
    read_summary,
)
from shared.errors import StorageError

SAMPLE = Path(__file__).parents[3] / "samples/comparison-v1"
RUN = SAMPLE / "fedavg/seed-0"


def test_a_stored_table_summary_and_scores_open():
    rows = {row.method: row for row in read_table(SAMPLE).rows}
    assert rows["fedavg"].val_seen["ndtw"].sd == pytest.approx(17.3616, abs=1e-4)
    summary = read_summary(RUN)
    assert (summary.model_sha256[:8], summary.personal["val_seen"]["sr"]) == ("9bcb0f37", 25)
    assert [(point.round, point.bytes_up) for point in summary.curve] == [(5, 143211)]
    assert [entry.successes for entry in read_scores(RUN)] == [{"house01": 4, "house02": 0}]


def test_a_line_of_scores_that_a_crash_cut_short_costs_no_other(tmp_path):
    (tmp_path / SCORES_FILE).write_bytes((RUN / SCORES_FILE).read_bytes() + b'\n{"version":1,"ro')
    append_score(tmp_path, RoundScore(round=15, successes={}))
    assert [entry.round for entry in read_scores(tmp_path)] == [5, 15]


def test_a_newer_summary_is_called_newer_and_not_damaged(tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(StorageError, match="upgrade edgenavi"):
        read_summary(tmp_path)
