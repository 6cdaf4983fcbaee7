"""A run's metrics, as Prometheus reads them, and the example alerts."""

import json
import re
import shutil
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from coordinator.access.enrollment import enroll, revoke
from coordinator.metrics import format_metrics, serve_metrics
from coordinator.run import create_run
from shared.errors import InputError
from shared.protocol.messages import FAULTS, Health
from tests.brokers import wait_until
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR

ALERTS = Path(__file__).parents[2] / "examples/alerts.yml"
AWKWARD = 'Küche "1"} 5 \\n'
DAY = 24 * 60  # minutes

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


@pytest.fixture
def fleet(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=2, min_clients=2))
    fleet.start(COORDINATOR, "a", AWKWARD)
    fleet.observe("a", health=Health(3600, 9, 10, frozenset({"bundle_behind"})))
    fleet.observe(AWKWARD, health=Health(0, 21, 30))
    fleet.run_until_idle()
    return fleet


def parse(text):
    """Returns the values by short name and labels."""
    samples = [each for family in text_string_to_metric_families(text.decode()) for each in family.samples]
    return {
        (name.removeprefix("edgenavi_"), *(labels[key] for key in labels if key != "run")): value
        for name, labels, value, *_ in samples
    }


def scrape(port):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    with connection.getresponse() as response:
        assert response.status == 200
        return parse(response.read())


def test_metrics_give_the_status_and_a_name_stays_text(fleet):
    status, metrics = fleet.status(), parse(format_metrics(fleet.run_folder))
    awkward, a = status.clients
    states = {("run_state", state): 0 for state in ("waiting", "running", "paused", "done")}
    faults = {("robot_fault", fault, robot): 0 for fault in FAULTS for robot in ("a", AWKWARD)}
    assert metrics == states | faults | {
        ("robot_fault", "bundle_behind", "a"): 1,
        ("run_readable",): 1,
        ("run_state", "idle"): 1,
        ("coordinator_serving",): 1,
        ("broker_connected",): 1,
        ("rounds_total",): status.round,
        ("transferred_bytes_total", "up"): status.bytes_up,
        ("transferred_bytes_total", "down"): status.bytes_down,
        ("success_ratio",): 0.75,
        ("robot_success_ratio", "a"): 0.9,
        ("robot_success_ratio", AWKWARD): 0.7,
        ("robot_held_out_episodes", "a"): 10,
        ("robot_held_out_episodes", AWKWARD): 30,
        ("robot_bundle_timestamp_seconds", "a"): a.bundle_at,
        ("robot_bundle_timestamp_seconds", AWKWARD): awkward.bundle_at,
        ("robot_last_heard_timestamp_seconds", "a"): a.seen_at,
        ("robot_last_heard_timestamp_seconds", AWKWARD): awkward.seen_at,
        ("robot_concern", "a"): 0,
        ("robot_concern", AWKWARD): 0,
    }


def test_a_fault_shows_at_once_in_a_fleet_at_rest_and_goes_once_it_is_mended(fleet, cli):
    fleet.observe(AWKWARD, health=Health(faults=frozenset({"data_unreadable"})))
    fleet.observe("a", health=Health(0))
    fleet.run_for(2)
    assert [client.faults for client in fleet.status().clients] == [["data_unreadable"], []]
    assert "it cannot read all of its data" in cli("coordinator", "status", fleet.run_folder).stdout


def test_a_robot_that_leaves_over_its_data_shows_the_same_fault(fleet):
    fleet.processes["a"].leave("data")
    fleet.kill("a")
    fleet.run_for(2)
    assert parse(format_metrics(fleet.run_folder))["robot_fault", "data_unreadable", "a"] == 1


def test_a_robot_outside_its_hours_is_still_heard_and_a_revoked_one_is_left_out(fleet):
    fleet.observe("a", may_train=False)
    fleet.kill(AWKWARD)
    enroll(fleet.run_folder, AWKWARD), revoke(fleet.run_folder, AWKWARD)
    fleet.run_for(600)
    before = parse(format_metrics(fleet.run_folder))
    fleet.run_for(60)
    after, heard = parse(format_metrics(fleet.run_folder)), ("robot_last_heard_timestamp_seconds", "a")
    assert after[heard] > before[heard] and not [key for key in after if AWKWARD in key]


def test_the_server_outlasts_the_broker_the_coordinator_and_the_run(fleet, caplog):
    with serve_metrics(fleet.run_folder, "0") as port:
        fleet.processes[COORDINATOR].disconnect()
        fleet.run_for(10)
        assert scrape(port)["broker_connected",] == 0
        fleet.kill(COORDINATOR)
        metrics = scrape(port)
        assert metrics["coordinator_serving",] == 0 and ("broker_connected",) not in metrics
        database = fleet.run_folder / "run.sqlite"
        sound = database.read_bytes()
        database.write_bytes(b"damaged" * 1000)
        assert scrape(port) == scrape(port) == {("run_readable",): 0}
        assert caplog.text.count("run.sqlite") == 1
        database.write_bytes(sound)
        assert scrape(port) == metrics
        with pytest.raises(InputError, match="in use"), serve_metrics(fleet.run_folder, str(port)):
            pass


@pytest.mark.parametrize("listen", ["", "metrics", "127.0.0.1", "70000", "http://127.0.0.1:9464"])
def test_a_wrong_address_is_refused(tmp_path, listen):
    with pytest.raises(InputError, match=r"\[HOST:\]PORT"), serve_metrics(tmp_path, listen):
        pass


def test_the_command_prints_or_serves_on_loopback(cli, spawn, tmp_path):
    create_run(tmp_path / "run", run_settings(), first_weights())
    server = spawn("edgenavi", "coordinator", "metrics", tmp_path / "run", "--listen", 0)
    printed = cli("coordinator", "metrics", tmp_path / "run").stdout
    assert 'edgenavi_run_state{run="run",state="waiting"} 1.0\n' in printed
    port = wait_until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)/", server.log.read_text()))[1]
    assert scrape(int(port)) == parse(printed.encode())
    server.terminate()
    assert server.wait(60) == 0
    with pytest.raises(InputError, match="is not a run"):
        format_metrics(tmp_path / "typo")


def test_the_alerts_name_only_metrics_that_exist(fleet):
    given = {f"edgenavi_{name}" for name, *_ in parse(format_metrics(fleet.run_folder))}
    assert set() < set(re.findall(r"edgenavi_\w+", ALERTS.read_text())) <= given


@needs_promtool
def test_promtool_finds_no_fault_in_the_metrics(fleet):
    subprocess.run(["promtool", "check", "metrics"], input=format_metrics(fleet.run_folder), check=True)


def steady(value):
    return f"{value}+0x{3 * DAY // 4}"


def in_state(state):
    states = ("waiting", "running", "idle", "paused", "done")
    return {f'run_state{{state="{each}"}}': steady(int(each == state)) for each in states}


HEARD, SUCCESS = 'robot_last_heard_timestamp_seconds{robot="a"}', 'robot_success_ratio{robot="a"}'
HEALTHY = in_state("idle") | {
    "run_readable{}": steady(1),
    "coordinator_serving{}": steady(1),
    "broker_connected{}": steady(1),
    "rounds_total{}": steady(50),
    HEARD: f"0+240x{3 * DAY // 4}",
    SUCCESS: steady(0.9),
    'robot_held_out_episodes{robot="a"}': steady(30),
    'robot_concern{robot="a"}': steady(0),
}
UNSERVED = {"coordinator_serving{}": steady(0), "broker_connected{}": "_", HEARD: steady(0)}
# What differs from a healthy idle fleet, sampled every 4 minutes, and the one alert that must fire.
SCENARIOS = {
    "idle": ({}, None),
    "trains once a day": (in_state("waiting") | {"rounds_total{}": "1+0x359 2+0x359 3+0x360"}, None),
    "done": (in_state("done") | UNSERVED, None),
    "done, and still served": (in_state("done") | {HEARD: steady(0)}, None),
    "paused": (in_state("paused"), None),
    "few episodes": ({SUCCESS: steady(0.2), 'robot_held_out_episodes{robot="a"}': steady(5)}, None),
    "no exporter": (dict.fromkeys(HEALTHY, "_"), "MetricsMissing"),
    "damaged": (dict.fromkeys(HEALTHY, "_") | {"run_readable{}": steady(0)}, "RunUnreadable"),
    "no coordinator": (in_state("waiting") | UNSERVED, "CoordinatorDown"),
    "no broker": (in_state("waiting") | {"broker_connected{}": steady(0), HEARD: steady(0)}, "BrokerLost"),
    "no quorum": (in_state("waiting"), "RunStalled"),
    "silent": ({HEARD: steady(0)}, "RobotSilent"),
    "failing": ({SUCCESS: steady(0.2)}, "RobotFailsAtHome"),
    "stands out": ({'robot_concern{robot="a"}': steady(1)}, "RobotStandsOut"),
    "behind": ({'robot_fault{robot="a",fault="bundle_behind"}': steady(1)}, "RobotFault"),
}


@needs_promtool
def test_each_fault_raises_its_own_alert_alone_and_a_healthy_fleet_none(tmp_path):
    def case(name, changes, alert):
        series = [
            {"series": "edgenavi_" + metric.replace("{", '{run="run",'), "values": values}
            for metric, values in (HEALTHY | changes).items()
        ]
        fired = {
            "expr": 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[3d]))',
            "eval_time": "60h",
            "exp_samples": [{"labels": f'{{alertname="Edgenavi{alert}"}}', "value": 1}] if alert else [],
        }
        return {"name": name, "interval": "4m", "input_series": series, "promql_expr_test": [fired]}

    tests = [case(name, *scenario) for name, scenario in SCENARIOS.items()]
    plan = {"rule_files": [str(ALERTS)], "evaluation_interval": "20m", "tests": tests}
    (tmp_path / "plan.yml").write_text(json.dumps(plan))
    subprocess.run(["promtool", "test", "rules", tmp_path / "plan.yml"], check=True)
