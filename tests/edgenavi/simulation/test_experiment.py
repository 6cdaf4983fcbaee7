import shutil
from pathlib import Path

import pytest

from edgenavi.cli.settings_options import SettingsFlags
from edgenavi.cli.simulation import experiment_from_flags
from edgenavi.simulation.experiment import form_fleet, open_run
from edgenavi.simulation.keyholding import with_keyholder
from edgenavi.simulation.summary import read_summary
from shared.errors import InputError
from tests.edge_client.agents.planner.office import write_lines, write_office

SAMPLE = Path(__file__).parents[2] / "samples/comparison-v1"
SMALL = ["model.hidden=16", "model.word_width=8"]


def experiment_of(data, out, scans=None, **flags):
    return experiment_from_flags(data, out, SettingsFlags(**flags), scans, None, False, "cpu")


def fleet_of(data, out, scans=None, **flags):
    experiment = experiment_of(data, out, scans, **flags)
    return form_fleet(experiment, experiment.open_data())


@pytest.mark.parametrize(("preset", "other"), [("edge", "planner"), ("planner", "edge")])
def test_a_stored_run_goes_on_with_its_settings_unless_others_are_given(
    small_houses, tmp_path, preset, other
):
    chosen = [*SMALL, "federation.aggregation=trimmed-mean", "training.rate=0.5"]
    first = fleet_of(small_houses, tmp_path, preset=preset, method="fedavg", seed=3, assignments=chosen)
    open_run(first)
    assert fleet_of(small_houses, tmp_path) == fleet_of(small_houses, tmp_path, seed=3) == first
    for flags, stored in [
        ({"preset": other}, f"preset={preset}"),
        ({"method": "pfednavi"}, r"\(method=fedavg\)"),
        ({"assignments": ["training.rate=0.1"]}, r"\(training.rate=0.5\)"),
    ]:
        with pytest.raises(InputError, match=f"other settings .*{stored}"):
            open_run(fleet_of(small_houses, tmp_path, **flags))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"scans": "house01"}, "other houses"),
        ({"scans": "house04"}, "has no episodes in house04"),
        ({"method": "fedavgg"}, "did you mean 'fedavg'"),
    ],
)
def test_other_houses_or_an_unknown_method_are_refused(small_houses, tmp_path, flags, message):
    open_run(fleet_of(small_houses, tmp_path, assignments=SMALL))
    with pytest.raises(InputError, match=message):
        open_run(fleet_of(small_houses, tmp_path, **flags))


def test_a_secure_run_goes_on_only_with_its_key_holder(small_houses, tmp_path):
    open_run(with_keyholder(fleet_of(small_houses, tmp_path, assignments=SMALL)))
    open_run(with_keyholder(fleet_of(small_houses, tmp_path)))
    with pytest.raises(InputError, match=r"privacy\.keyholders"):
        open_run(fleet_of(small_houses, tmp_path))


def test_a_comparison_goes_on_with_what_was_chosen_for_all_of_its_runs(small_houses, tmp_path):
    chosen = [*SMALL, "federation.aggregation=trimmed-mean"]
    for method in ("all-layers", "central"):
        open_run(
            fleet_of(small_houses, tmp_path / method / "seed-1", method=method, seed=1, assignments=chosen)
        )
    new = experiment_of(small_houses, tmp_path / "new", assignments=chosen)
    assert experiment_of(small_houses, tmp_path).settings == new.settings


def test_a_comparison_of_the_first_release_keeps_its_rule(small_houses):
    settings = fleet_of(small_houses, SAMPLE, "house01,house02", method="fedavg").experiment.settings
    assert settings.federation == read_summary(SAMPLE / "fedavg/seed-0").settings.federation
    assert settings.federation.aggregation == "mean"


def test_a_planner_trains_in_sites_without_demonstrations_unless_they_are_held_out(small_houses, tmp_path):
    data, out = write_office(shutil.copytree(small_houses, tmp_path / "data")), tmp_path / "run"
    assert list(fleet_of(data, out).clients) == ["house01", "house02", "house03"]
    assert list(fleet_of(data, out, preset="planner").clients) == ["house01", "house02", "house03", "office"]
    assert fleet_of(data, out, "office,house04", preset="planner").train_episodes == {
        "house04": 0,
        "office": 0,
    }

    (data / "R2R_val_unseen.json").unlink()
    write_lines(data / "val_unseen.jsonl", [{"scan": "office", "instruction": "Go.", "path": ["dock", "c1"]}])
    assert list(fleet_of(data, out, preset="planner").clients) == ["house01", "house02", "house03"]
