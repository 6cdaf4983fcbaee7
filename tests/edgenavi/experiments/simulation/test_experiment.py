import shutil
from pathlib import Path

import pytest

from edgenavi.cli.experiments import experiment_from_flags
from edgenavi.cli.settings_options import SettingsFlags
from edgenavi.experiments.simulation.experiment import form_fleet, open_run, with_keyholder
from shared.errors import InputError
from tests.edge_client.agents.planner.office import write_lines, write_office

SAMPLE = Path(__file__).parents[3] / "samples/comparison-v1"
SMALL = ["model.hidden=16", "model.word_width=8"]


def experiment_of(data, out, scans=None, **flags):
    return experiment_from_flags(data, out, SettingsFlags(**flags), scans, None, False, "cpu")


def fleet_of(data, out, scans=None, **flags):
    experiment = experiment_of(data, out, scans, **flags)
    return form_fleet(experiment, experiment.open_data())


@pytest.mark.parametrize(("preset", "other"), [("edge", "planner"), ("planner", "edge")])
def test_a_run_older_than_its_presets_rule_goes_on_but_not_with_other_settings(
    small_houses, tmp_path, preset, other
):
    chosen = [*SMALL, "training.rate=0.5"]
    given = {"preset": preset, "method": "fedavg", "assignments": chosen}
    first = fleet_of(
        small_houses, tmp_path, **given | {"assignments": [*chosen, "federation.aggregation=mean"]}
    )
    open_run(first)
    assert fleet_of(small_houses, tmp_path, **given) == first
    for flags, stored in [
        ({"preset": other}, f"preset={preset}"),
        ({"method": None}, r"\(method=fedavg\)"),
        ({"assignments": SMALL}, r"\(training.rate=0.5\)"),
    ]:
        with pytest.raises(InputError, match=f"other settings .*{stored}"):
            open_run(fleet_of(small_houses, tmp_path, **given | flags))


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
    open_run(with_keyholder(fleet_of(small_houses, tmp_path, assignments=SMALL)))
    with pytest.raises(InputError, match=r"privacy\.keyholders"):
        open_run(fleet_of(small_houses, tmp_path, assignments=SMALL))


def test_the_mean_of_central_training_does_not_become_a_comparisons_rule(small_houses, tmp_path):
    for method in ("all-layers", "central"):
        open_run(
            fleet_of(small_houses, tmp_path / method / "seed-1", method=method, seed=1, assignments=SMALL)
        )
    new = experiment_of(small_houses, tmp_path / "new", assignments=SMALL)
    assert experiment_of(small_houses, tmp_path, assignments=SMALL).settings == new.settings


def test_a_comparison_of_the_first_release_keeps_its_rule(small_houses):
    settings = fleet_of(small_houses, SAMPLE, "house01,house02", method="fedavg").experiment.settings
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
