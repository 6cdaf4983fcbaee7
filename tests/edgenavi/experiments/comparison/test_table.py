from pathlib import Path

from edgenavi.experiments.comparison.table import read_table, rounds_to_reach, smoothed, tabulate, write_table
from edgenavi.experiments.simulation.summary import CurvePoint, HouseSummary, Summary
from shared.settings.schema import Settings
from shared.versions import installed_versions


def summary(method, global_curve, personal_curve, houses):
    def metrics(sr):
        return {"episodes": 3, "sr": sr, "spl": 0, "osr": 0, "cls": 0, "ndtw": 0, "ne": 0}

    points = enumerate(zip(global_curve, personal_curve, strict=True), 1)
    return Summary(
        data="",
        settings=Settings(method=method),
        rounds=5 * len(global_curve),
        model_sha256="",
        bytes_up=1,
        bytes_down=1,
        parameters=1,
        seconds=1,
        personal={"val_seen": metrics(personal_curve[-1])},
        global_={"val_seen": metrics(global_curve[-1]), "val_unseen": {"episodes": 0}},
        curve=[
            CurvePoint(round=5 * n, global_sr=g, personal_sr=p, bytes_up=0, bytes_down=0)
            for n, (g, p) in points
        ],
        houses={
            name: HouseSummary(
                train_episodes=1, turns=1, kept={}, last_kept=(), personal=metrics(sr), global_=metrics(0)
            )
            for name, sr in houses.items()
        },
    )


def test_one_lucky_point_does_not_reach_a_target():
    curve = [(5, 10), (10, 70), (15, 10), (20, 40), (25, 70), (30, 40)]
    assert smoothed(curve) == [(15, 30), (20, 40), (25, 40), (30, 50)]
    assert [rounds_to_reach(curve, target) for target in (40, 45, 60)] == [20, 30, None]


def test_the_target_is_fedavgs_end_and_personalized_methods_run_on_their_personal_curves():
    runs = {
        "a": summary("fedavg", [10, 20, 30, 40, 50], [0, 0, 0, 0, 0], {"x": 0}),
        "b": summary("pfednavi", [0, 0, 0, 0, 0], [30, 40, 50, 50, 50], {"x": 0}),
    }
    table = tabulate(Settings(), runs)
    assert table.target_sr == 40
    assert {r.method: r.rounds_to_target for r in table.rows} == {
        "fedavg": 25,
        "no-layers": None,
        "pfednavi": 15,
    }


def test_the_worst_tenth_rounds_up_and_house_names_cannot_become_formulas(tmp_path):
    table = tabulate(Settings(), {"a": summary("pfednavi", [0], [0], {f"={n}": 5 * n for n in range(11)})})
    assert table.rows[0].worst_tenth_sr == 2.5
    write_table(tmp_path, table)
    assert "pfednavi,'=10,3,50" in (tmp_path / "houses.csv").read_text()


def test_a_table_records_todays_versions_and_an_older_one_is_not_given_them(tmp_path):
    write_table(tmp_path, tabulate(Settings(), {"a": summary("pfednavi", [0], [0], {"x": 0})}))
    assert read_table(tmp_path).versions == installed_versions()
    assert read_table(Path(__file__).parents[3] / "samples/comparison-v1").versions == {}
