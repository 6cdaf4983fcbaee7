"""The real command and a trained planner, against vda-5050-lib's vehicle on Mosquitto."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.brokers import Mosquitto, wait_until
from tests.edge_client.agents.planner.brief_training import train_briefly
from tests.edge_client.vehicles.stand_ins import LINKS, PLACES, error
from tests.virtual_vehicle.process import VirtualVehicle

NAMES = {"a": "the dock", "c": "reception", "g": "the lab", "d": "the red printer", "f": "the blue printer"}
AMBIGUOUS = "go to the printer"
ERRAND = "take the post from reception to the lab"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    (folder / "waypoints").mkdir()
    with (folder / "waypoints" / "office.jsonl").open("w") as file:
        for name, position in PLACES.items():
            links, names = [b for a, b in LINKS if a == name], [NAMES[name]] if name in NAMES else []
            print(json.dumps({"id": name, "position": position, "links": links, "names": names}), file=file)
    return train_briefly(folder)


@pytest.fixture
def car(broker):
    with VirtualVehicle(broker.url) as vehicle:
        yield vehicle


@pytest.fixture
def to_car(broker, car):
    return ["--broker", broker.url, "--vehicle", car.name, "--json"]


@pytest.fixture
def slow_car(broker):
    with VirtualVehicle(broker.url, speed=0.01) as vehicle:
        yield vehicle


@pytest.fixture
def to_slow_car(broker, slow_car):
    return ["--broker", broker.url, "--vehicle", slow_car.name, "--json"]


@pytest.fixture
def drive(cli, bundle):
    return lambda *arguments, **options: json.loads(cli("drive", bundle, *arguments, **options).stdout)


@contextmanager
def driving(*arguments, stdin=subprocess.PIPE):
    command = [sys.executable, "-m", "edgenavi", "drive", *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def read_until(process, text):
    assert any(text in line for line in process.stderr), f"it ended without saying {text!r}"


def outcome(process, code):
    assert process.wait() == code, process.stderr.read()
    return json.load(process.stdout)


def test_the_vehicle_does_an_errand_and_says_so_itself_with_no_torch(cli, bundle, car, to_car, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('a plain install has no torch')")
    plain = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = cli("drive", bundle, ERRAND, *to_car, "--pause", 0.5, env=plain)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["visited"], result["last_node"]) == ("arrived", ["c", "g"], "g")
    wait_until(lambda: car.nodes_passed == list("abccg"))
    assert (car.state["orderId"], car.state["nodeStates"], car.state["errors"]) == (
        result["order_id"],
        [],
        [],
    )


def test_drive_waits_for_enter_and_then_plans_round_a_blocked_lane(bundle, car, to_car):
    with driving(bundle, "go to reception and come back", *to_car, "--wait") as process:
        read_until(process, "halted at c: press Enter")
        car.report(errors=[error("edgeBlocked", edgeId="c-b")])
        read_until(process, "edgeBlocked")
        assert car.state["lastNodeId"] == "c"
        print(file=process.stdin, flush=True)
        assert outcome(process, 0)["blocked"] == [["c", "b"]]
    wait_until(lambda: car.state["lastNodeId"] == "a")
    assert car.nodes_passed[:6] == list("abccfe")


def test_ctrl_c_cancels_the_order(bundle, slow_car, to_slow_car):
    with driving(bundle, ERRAND, *to_slow_car) as process:
        read_until(process, "driving to 'reception'")
        process.send_signal(signal.SIGINT)
        assert outcome(process, 130)["outcome"] == "cancelled"
    wait_until(lambda: not slow_car.state["nodeStates"])
    assert slow_car.state["lastNodeId"] == "a"


def test_an_order_left_by_a_killed_command_is_replaced_only_on_request_and_by_a_plan(
    drive, bundle, slow_car, to_slow_car
):
    with driving(bundle, ERRAND, *to_slow_car) as process:
        read_until(process, "driving to 'reception'")
    assert "busy with order" in drive("go to the dock", *to_slow_car, code=1)["reason"]
    assert drive(AMBIGUOUS, *to_slow_car, "--replace", code=1)["outcome"] == "unsent"
    left = slow_car.state["orderId"]
    assert slow_car.state["nodeStates"]
    with driving(bundle, "go to the red printer", *to_slow_car, "--replace") as process:
        read_until(process, "driving to 'the red printer'")
    assert wait_until(lambda: slow_car.state["orderId"] != left and slow_car.state["nodeStates"])
    result = drive("stop", *to_slow_car)
    assert (result["outcome"], result["intent"], result["route"]) == ("cancelled", "stop", [])
    wait_until(lambda: not slow_car.state["nodeStates"])


@pytest.mark.parametrize(("answer", "code"), [(b"\n", 1), (b"y\n", 0)])
def test_an_unsure_plan_is_sent_only_if_the_person_says_so(bundle, car, to_car, answer, code):
    keyboard, terminal = pty.openpty()
    with driving(bundle, AMBIGUOUS, *to_car, stdin=terminal) as process:
        os.write(keyboard, answer)
        result = outcome(process, code)
    os.close(keyboard)
    os.close(terminal)
    assert not result["sure"] and bool(car.state["orderId"]) == result["arrived"] == (code == 0)


def test_without_a_terminal_an_unsure_plan_needs_a_flag(cli, bundle, car, to_car):
    done = cli("drive", bundle, AMBIGUOUS, *to_car, input="y\n", code=1)
    assert json.loads(done.stdout)["outcome"] == "unsent" and not car.state["orderId"]
    cli("drive", bundle, AMBIGUOUS, *to_car, "--yes", "--pause", 0)


def test_a_refusal_is_an_error_with_the_vehicles_reason(cli, bundle, car, to_car):
    car.report(batteryState={"batteryCharge": 50, "charging": True})
    done = cli("drive", bundle, ERRAND, *to_car, code=1)
    assert "while charging" in done.stderr and json.loads(done.stdout)["outcome"] == "failed"


def test_drive_logs_in_with_credentials_and_names_the_topic_of_a_silent_vehicle(cli, bundle, tmp_path):
    from coordinator.access.accounts import hash_password

    (tmp_path / "passwd").write_text(f"desk:{hash_password('secret')}\n")
    (tmp_path / "desk.toml").write_text('username = "desk"\npassword = "secret"\n')
    with Mosquitto(tmp_path, f"allow_anonymous false\npassword_file {tmp_path}/passwd") as broker:
        command = ["drive", bundle, ERRAND, "--broker", broker.url, "--vehicle", "acme/typo"]
        assert "refuses anonymous" in cli(*command, code=4).stderr
        done = cli(*command, "--credentials", tmp_path / "desk.toml", "--timeout", 3, "--json", code=1)
    assert "no state comes on uagv/v2/acme/typo/state" in json.loads(done.stdout)["reason"]
