import json
from statistics import pstdev

import pytest

from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.stats import measure_houses
from tests.sim_bridges.data.folders import RECORD, SAMPLES, connectivity, row_house, save


def test_the_sample_has_the_measures_worked_out_by_hand_and_a_plot(cli, tmp_path):
    done = cli("data", "stats", SAMPLES / "own-building-v1", "--plot", tmp_path / "plot.svg", "--json")
    result = json.loads(done.stdout)
    assert result["houses"]["lab"] == pytest.approx(
        {"instructions": 3, "viewpoints": 4, "footprint": 18, "height_range": 0, "degree": 1.5, "diameter": 9}
        | {"path_length": 26 / 3, "turning": 60, "words": 8, "words_spread": pstdev([11, 8, 5])}
        | {"vocabulary": 16, "word_divergence": 0}
    )
    assert result["spread"]["diameter"] == {"min": 9, "median": 9, "max": 9, "mean": 9, "std": 0}
    assert "Graph complexity" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(("other_word", "least", "most"), [("sofa", -1, 1), ("divan", 280, 312)])
def test_words_diverge_only_when_houses_speak_differently(tmp_path, other_word, least, most):
    # Two equal houses with no word in common are each 0.311 bits from their mixture.
    said = [("row", "sofa"), ("other", other_word)] * 40
    row_house(
        tmp_path, [RECORD | {"path_id": n, "scan": s, "instructions": [w]} for n, (s, w) in enumerate(said)]
    )
    save(tmp_path / "connectivity/other_connectivity.json", connectivity())
    assert least < measure_houses(DataFolder(tmp_path), "train")["row"]["word_divergence"] < most
