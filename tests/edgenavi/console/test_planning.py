import shutil

from tests.brokers import wait_until
from tests.edgenavi.console.in_process import QUICKLY, Tab, app_for, contents


def ask(tab, instruction, status=200):
    return tab.post("v1/plans", status, json={"instruction": instruction, "start": "a"})


def status(tab):
    return tab.client.get("/api/status").json


def test_names_demonstrations_and_closed_lanes_count_at_once(folder, bundle):
    tab = Tab(app_for(folder, bundle=bundle))
    assert not ask(tab, "go to the boiler")["sure"]
    tab.edit("name", waypoint="f", name="the boiler")
    assert ask(tab, "go to the boiler")["stops"] == ["f"]
    tab.teach("go to the boiler", "abcd")
    tab.edit("link", a="b", b="c", way="both", closed=True)
    assert ask(tab, "go to the boiler")["route"] == list("abefcd")
    tab.post("undo")
    tab.post("undo")
    assert ask(tab, "go to the boiler")["stops"] == ["f"]


def test_the_old_bundle_serves_while_training_runs_and_after_it_is_stopped(folder, bundle):
    shutil.copytree(bundle, folder / "bundle")
    (folder / "train.jsonl").write_text('{"instruction": "stay put", "path": ["d"]}\n')  # to train on
    tab, before = Tab(app_for(folder, assignments=[*QUICKLY, "federation.rounds=9000"])), contents(folder)
    tab.post("training/start")
    try:
        assert "under way" in tab.post("training/start", 400)["error"]
        wait_until(lambda: status(tab)["training"]["epoch"] or status(tab)["training"]["reason"], 200)
        assert status(tab)["training"]["epochs"] == 9000 and ask(tab, "go to the lab")["stops"] == ["d"]
    finally:
        tab.post("training/stop")
    assert status(tab)["training"]["phase"] == "stopped" and contents(folder) == before


def test_training_that_fails_says_why(folder):
    tab = Tab(app_for(folder, assignments=["training.speed=3"]))
    tab.post("training/start")
    assert "training.speed" in wait_until(lambda: status(tab)["training"]["reason"], 200)
    assert status(tab)["trained"] is None and ask(tab, "go to the lab")["stops"] == ["d"]
