"""A site that several real processes edit and use at once."""

import json
import shutil
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager
from urllib.parse import urljoin

import pytest

from edgenavi import EdgenaviError, Policy
from shared.site import edits
from shared.site.store import SiteStore
from tests.brokers import Mosquitto, wait_until
from tests.edge_client.agents.planner.brief_training import train_briefly
from tests.edge_client.maps.floor_plans import route_graph
from tests.edgenavi.console.in_browser import running_console
from tests.edgenavi.console.in_process import TOKEN
from tests.sites import WAYPOINTS, edit_site, read_lines, write_lines, write_site

LAB = "go to the lab"
THE_LONG_WAY = {"instruction": "tea time", "path": list("abefc")}


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "edgenavi", *map(str, arguments)], text=True, **options)


@contextmanager
def running(*arguments, **options):
    with start(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    train_briefly(write_site(project / "office", [THE_LONG_WAY]), project / "bundle")
    return project


@pytest.fixture
def project(trained, tmp_path):
    """A copy of a site and its bundle, side by side as the README leaves them."""
    shutil.copytree(trained, tmp_path / "project")
    return tmp_path / "project/office", tmp_path / "project/bundle"


def route(cli, bundle, text, *flags):
    return "".join(json.loads(cli("plan", bundle, text, "--start", "a", "--json", *flags).stdout)["route"])


def test_names_given_at_the_same_time_are_all_stored(tmp_path):
    write_site(tmp_path)
    for batch in range(4):
        commands = [
            start("site", "name", tmp_path, each, f"{each} {batch}", stdout=subprocess.DEVNULL)
            for each in "abcdef"
        ]
        assert [command.wait() for command in commands] == [0] * 6
    site = SiteStore(tmp_path).read_map("office")
    assert all(f"{each} {batch}" in site.waypoints[each].names for each in "abcdef" for batch in range(4))


@pytest.mark.parametrize("keeps_it_open", [True, False])
def test_no_logged_line_is_lost_while_the_console_teaches_edits_and_deletes(tmp_path, keeps_it_open):
    file, logged, is_done = write_site(tmp_path) / "train.jsonl", [], threading.Event()

    def log():
        with file.open("a", buffering=1) as held:
            while not is_done.wait(0.002):
                logged.append(f"logged {len(logged)}")
                with file.open("a") as opened:
                    (held if keeps_it_open else opened).write(
                        json.dumps(THE_LONG_WAY | {"instruction": logged[-1]}) + "\n"
                    )

    def post(**request):
        body = json.dumps({"label": "", **request}).encode()
        with call("edit", body, {"If-Match": version}) as reply:
            return {each["instruction"]: each["key"] for each in json.load(reply)["site"]["demonstrations"]}

    def call(path, body=None, headers=()):
        url, headers = urljoin(console.url, f"/api/{path}"), dict(headers, Authorization=f"Bearer {TOKEN}")
        return urllib.request.urlopen(urllib.request.Request(url, body, headers))

    with running_console("--data", tmp_path, "--token", TOKEN) as console:
        with call("site") as reply:
            version = json.load(reply)["version"]
        (logger := threading.Thread(target=log)).start()
        try:
            teach = {"edit": "teach", "heading": 0, "route": ["a", "b"], "stops": ["b"]}
            for number in range(10):
                keys = post(**teach, instruction="draft")
                keys = post(**teach, instruction=f"taught {number}", replaces=keys["draft"])
                if number % 2:
                    post(edit="forget", demonstration=keys[f"taught {number}"])
        finally:
            is_done.set()
            logger.join()
    stored = [each["instruction"] for each in read_lines(file)]
    assert logged and [each for each in stored if each.startswith("logged")] == logged
    assert [each for each in stored if not each.startswith("logged")] == [
        f"taught {n}" for n in range(0, 10, 2)
    ]


def test_a_bundle_follows_a_lane_that_is_closed_and_opened_again(cli, project):
    site, bundle = project
    said = json.loads(cli("site", "lane", site, "c", "b", "--close", "--json").stdout)
    assert said == {"from": "c", "to": "b", "closed": True, "notes": []}
    assert route(cli, bundle, LAB) == "abefcd"
    assert "set aside" in cli("site", "lane", site, "e", "f", "--close").stderr
    assert route(cli, bundle, LAB) == "a"
    cli("site", "lane", site, "b", "c", "--open")
    assert route(cli, bundle, LAB) == "abcd"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("a", "d", "--close"), "no lane between 'a' and 'd'"),
        (("a", "z", "--open"), "no waypoint 'z'"),
        (("a", "b"), "either --close or --open"),
    ],
)
def test_a_wrong_lane_is_refused(cli, tmp_path, arguments, cause):
    assert cause in cli("site", "lane", write_site(tmp_path), *arguments, code=2).stderr
    assert read_lines(tmp_path / "waypoints/office.jsonl") == WAYPOINTS


def test_a_running_server_follows_its_site_even_past_a_bad_line(project):
    site, bundle = project
    with running("policy", "serve", bundle, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def ask():
            print(json.dumps({"op": "plan", "instruction": LAB, "start": "a"}), file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline())
            return "".join(reply["route"]) if reply["ok"] else reply["error"]

        assert ask() == "abcd"
        with (site / "train.jsonl").open("a") as file:
            file.write("{oops\n")
        edit_site(site, edits.set_closed, "b", "c", True)
        assert ask() == "abefcd"
        with (site / "waypoints/office.jsonl").open("a") as file:
            file.write("{oops\n")
        assert "office.jsonl: line 7" in ask()  # rather than a plan on a map that may be out of date
        write_site(site)
        assert ask() == "abcd"


def test_a_trip_goes_round_a_lane_that_is_closed_on_its_way_and_halts_if_its_goal_is_removed(project):
    site, bundle = project
    policy = Policy(bundle)
    trip = policy.start(LAB)

    def step(here):
        return trip.step(here, policy.graph.candidates(here)).viewpoint

    assert (step("a"), step("b")) == ("b", "c")
    edit_site(site, edits.set_closed, "c", "d", True)
    assert step("b") is None and "cannot be reached" in trip.plan.reason
    edit_site(site, edits.set_closed, "c", "d", False)
    edit_site(site, edits.set_closed, "b", "c", True)
    assert step("b") == "e" and trip.plan.sure
    edit_site(site, edits.remove_waypoint, "d")
    assert step("e") is None and "no longer on the map" in trip.plan.reason


def test_a_bundle_finds_its_site_after_a_move_and_without_it_uses_what_it_holds(tmp_path):
    site, bundle = write_site(tmp_path / "office"), tmp_path / "bundle"
    train_briefly(site, bundle)
    edit_site(site, edits.set_closed, "b", "c", True)
    copy = shutil.copytree(bundle, tmp_path / "far/away/bundle")
    policy = Policy(copy)
    assert policy.plan(LAB, "a").route == list("abefcd")
    shutil.rmtree(site)
    assert policy.plan(LAB, "a").route == list("abefcd")
    assert Policy(copy).plan(LAB, "a").route == list("abcd")


def test_a_first_demonstration_counts_in_a_running_policy(project):
    site, bundle = project
    (site / "train.jsonl").unlink()
    policy = Policy(bundle)
    assert policy.plan(LAB, "a").stops == ["d"]
    write_lines(site / "train.jsonl", [{"instruction": LAB, "path": list("abe")}])
    assert policy.plan(LAB, "a").stops == ["e"]
    with (site / "train.jsonl").open("a") as file:
        file.write("{oops\n")
    with pytest.raises(EdgenaviError, match="line 2"):
        Policy(bundle, site)


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_demonstration_keeps_its_goal_when_a_waypoint_on_its_way_is_removed(
    cli, project, tmp_path, by_hand
):
    site, bundle = project
    if by_hand:
        write_site(site, without="e")
    else:
        nodes = {each["id"]: each["position"] for each in WAYPOINTS if each["id"] != "e"}
        newer = route_graph(tmp_path, nodes, ["ab", "ba", "bc", "cb", "cd", "dc", "cf", "fc"])
        said = cli("site", "import", newer, "--out", site, "--scan", "office", "--yes").stderr
        assert "now take a detour: 1" in said
    assert route(cli, bundle, "tea time", "--data", site) == "abc"


def test_a_robot_exports_the_new_map_and_starts_again_after_a_waypoint_is_removed(cli, tmp_path):
    site = write_site(tmp_path / "office", [THE_LONG_WAY, {"instruction": "print it", "path": list("abe")}])
    run, bundle, log = tmp_path / "run", tmp_path / "bundle", tmp_path / "robot.log"
    small = "--set", "model.hidden=8", "--set", "options.own_instructions=20"
    cli("coordinator", "init", run, "--preset", "planner", "--continuous", "--rounds", 1, *small)

    def held_waypoints():
        for file in bundle.glob("site-*.data"):
            return "".join(json.loads(file.read_text())[0]["waypoints"])
        return None

    with (
        Mosquitto(tmp_path / "broker") as broker,
        running("coordinator", "serve", run, "--broker", broker.url),
    ):
        join = (
            "join",
            "--broker",
            broker.url,
            "--data",
            site,
            "--state",
            tmp_path / "robot",
            "--export",
            bundle,
        )
        with log.open("w") as output, running(*join, stderr=output):
            wait_until(lambda: held_waypoints() == "abcdef", 200)
            write_site(site, without="e")
            wait_until(lambda: held_waypoints() == "abcdf", 200)
        assert (
            "line 2: waypoint 'e' is not in the graph of office, so this demonstration is set aside"
            in log.read_text()
        )
        shutil.rmtree(bundle)
        with running(*join):
            wait_until(lambda: held_waypoints() == "abcdf", 200)


def test_only_its_owner_may_read_a_bundle_even_one_that_replaces_an_open_one(cli, tmp_path):
    site, bundle = write_site(tmp_path / "office"), tmp_path / "bundle"
    train_briefly(site, bundle)
    for path in (bundle, *bundle.iterdir()):
        assert not path.stat().st_mode & 0o077
        path.chmod(0o755)
    cli(
        "train",
        "--data",
        site,
        "--out",
        bundle,
        "--rounds",
        1,
        "--set",
        "options.own_instructions=20",
        "--set",
        "model.hidden=8",
        umask=0,
    )
    assert not any(path.stat().st_mode & 0o077 for path in (bundle, *bundle.iterdir()))
