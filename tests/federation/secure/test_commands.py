"""The commands of a secure run, as processes on a broker with accounts."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from coordinator.access.accounts import AccessFolder
from coordinator.access.enrollment import enroll
from coordinator.keyholder.folder import KeyHolderFolder, create_keyholder
from coordinator.run import read_history, read_settings, read_status
from coordinator.secure.settings import with_keyholders
from edge_client.federation.join import join
from edge_client.federation.store import ClientStore
from edgenavi.runs import start_run
from shared.errors import InputError
from shared.mqtt.address import Address
from shared.mqtt.credentials import load_credentials
from shared.privacy.keyholder_file import read_keyholder_file
from shared.privacy.terms import Protection
from shared.settings.choices import changed
from shared.settings.schema import Settings
from tests.brokers import wait_until
from tests.edgenavi.experiments.simulation.tiny import TINY, one_worker
from tests.federation.standin import StandIn


def test_a_fleet_with_accounts_finishes_although_its_key_holder_is_killed_after_a_sum(cli, spawn, tmp_path):
    holder, run, access = tmp_path / "holder", tmp_path / "run", AccessFolder(tmp_path / "run")
    made = json.loads(cli("keyholder", "init", holder, "--word-noise", 2, "--json").stdout)
    cli("coordinator", "init", run, "--keyholder", made["file"], "--rounds", 2, *TINY)
    assert read_settings(run).privacy.word_noise == 2
    files = {"a": json.loads(cli("keyholder", "admit", holder, "a", "--json").stdout)["file"]}
    files |= {name: KeyHolderFolder(holder).admit(name) for name in "bc"}
    for name in (made["name"], *files):
        enroll(run, name)
    coordinator = spawn("edgenavi", "coordinator", "serve", run, "--listen", "127.0.0.1:0")
    wait_until(lambda: "serving" in coordinator.log.read_text())
    url = re.search(r"mqtt://[\d.:]+", coordinator.log.read_text())[0]
    serve = ("keyholder", "serve", holder, "--broker", url, "--credentials", access.robot(made["name"]))
    doomed = spawn("tests.federation.doomed", "after:coordinator.keyholder.folder:SumHistory.spend:1", *serve)
    stop = threading.Event()

    def take_part(name):
        admissions = [read_keyholder_file(tmp_path / files[name], of_a_robot=True)]
        options = {"state": tmp_path / name, "learner": StandIn(), "admissions": admissions, "stop": stop}
        return join(Address.parse(url), load_credentials(access.robot(name)), name=name, **options)

    with ThreadPoolExecutor(3) as pool:
        robots = [pool.submit(take_part, name) for name in files]
        try:
            assert doomed.wait(100) == -9
            keyholder = spawn("edgenavi", *serve)
            assert all(robot.result(100) for robot in robots)
        finally:
            stop.set()
    assert [record.included for record in read_history(run)] == [tuple("abc")] * 2
    keyholder.terminate()
    assert keyholder.wait(60) == 0 and "stopped after 1 sums" in keyholder.log.read_text()


def test_a_secure_simulation_sums_with_a_key_holder_of_its_own(cli, small_houses, tmp_path):
    pytest.importorskip("torch")
    command = ("simulate", "--data", small_houses, "--out", tmp_path, "--rounds", 2, *TINY)
    with one_worker():
        result = json.loads(cli(*command, "--secure", "--json").stdout)
    assert [len(record.included) for record in read_history(tmp_path)] == [3, 3]
    assert result["bytes_up"] > 6 * 2 * result["parameters"]
    history = json.loads((tmp_path / "keyholder/sums.json").read_text())
    assert history["rounds"] == {read_status(tmp_path).run: 2}


def test_mistakes_in_setting_up_are_named(tmp_path):
    keyholder = create_keyholder(tmp_path / "holder", Protection.of(Settings()))
    pair = with_keyholders(changed(Settings(), {"federation.per_round": 2}), [keyholder.public])
    (tmp_path / "other.json").write_text("{}")
    mistakes = {
        "holds a key holder already": lambda: create_keyholder(keyholder.path, keyholder.public.floor),
        "is not a key holder": lambda: KeyHolderFolder(tmp_path),
        "is a robot's secret": lambda: read_keyholder_file(keyholder.admit("a"), of_a_robot=False),
        "is the public file": lambda: read_keyholder_file(keyholder.public_file, of_a_robot=True),
        "other.json: is not a file that": lambda: read_keyholder_file(
            tmp_path / "other.json", of_a_robot=True
        ),
        "without a key holder": lambda: start_run(
            tmp_path / "run", changed(Settings(), {"privacy.noise": 1})
        ),
        "needs 3 robots": lambda: start_run(tmp_path / "run", pair),
        "--epsilon needs --keyholder": lambda: ClientStore(tmp_path).safeguards.adopt([], 8),
        "--epsilon must be": lambda: ClientStore(tmp_path).safeguards.adopt([], float("nan")),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
