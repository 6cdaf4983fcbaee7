import shutil

from edgenavi.experiments.comparison.table import display_tables, read_table
from tests.edgenavi.experiments.reporting.pages import hints, page_of, part, rows, text
from tests.edgenavi.experiments.reporting.runs import house, summary, write_comparison, write_simulation


def compared(folder):
    runs = [summary({"a": house(40, 65)}, "fedavg"), summary({"a": house(80, 80)}, "central")]
    runs += [summary({"a": house(30, 50 + 20 * n, kept={"critic": 1 + n})}, seed=n) for n in (0, 1)]
    return write_comparison(folder, runs)


def test_summaries_alone_give_all_but_the_trajectories(tmp_path):
    page = page_of(compared(tmp_path))
    tables = display_tables(read_table(tmp_path))
    assert rows(part(page, "results")) == [row for table in tables.values() for row in table]
    by_round, by_bytes = part(page, "learning").iter("svg")
    assert {"pfednavi: 60.0 at 15", "fedavg: 30.0 at 15", "central: 60.0 at 15"} <= set(hints(by_round))
    assert "pfednavi: 60.0 at 3" in hints(by_bytes)
    assert "a: critic was personal in 3 of 8 turns" in hints(part(page, "personal-layers"))
    assert "3.0 MB up, 9.0 MB down" in text(part(page, "cost"))
    assert "None are shown" in text(part(page, "trajectories"))


def test_pfednavi_is_set_against_fedavg_with_and_without_fine_tuning(tmp_path):
    first, second = part(page_of(compared(tmp_path)), "houses").iter("figure")
    assert "over fedavg" in text(first) and "a: 40.0 to 60.0 on 10 episodes" in hints(first)
    assert "over no-layers" in text(second) and "Higher in 0 houses, lower in 1" in text(second)


def test_trajectories_come_from_a_seed_that_has_them(tmp_path, houses):
    write_simulation(compared(tmp_path) / "pfednavi/seed-1", houses, seed=1)
    trajectories = part(page_of(tmp_path), "trajectories")
    assert "pfednavi, seed 1" in text(trajectories)
    assert len(list(trajectories.iter("svg"))) == 12


def test_a_table_of_one_new_method_without_its_runs_has_a_page(tmp_path):
    write_comparison(tmp_path, [summary(method="mine")])
    shutil.rmtree(tmp_path / "mine")
    page = page_of(tmp_path)
    assert "mine: 60.0 at 15" in hints(part(page, "learning"))
    assert rows(part(page, "houses"))[1] == ["a", "10", "50.0"]
