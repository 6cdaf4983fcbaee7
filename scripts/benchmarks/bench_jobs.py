"""Gives three virtual vehicles jobs over HTTP, while the console, the broker and the vehicles are killed.

Run from the checkout, with Mosquitto and the vehicle in tests/virtual_vehicle installed:
python -m scripts.benchmarks.bench_jobs OUT [--jobs 200] [--seed 0] [--kill console broker vehicle]

What was driven is read from each vehicle's own output, and not from the console. The exit code is 1 if any
job was lost, was done twice, or is listed as arrived though it was not driven. To see the console's memory
over a long life, leave `console` out of `--kill`.
"""

import argparse
import json
import math
import random
import re
import secrets
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil

from edge_client.vehicles.location import ARRIVAL_METRES
from tests.brokers import Mosquitto, free_port
from tests.virtual_vehicle.process import VirtualVehicle

VEHICLES = ("acme/1", "acme/2", "acme/3")
ROOMS = ("kitchen", "lab", "office", "library", "laundry", "garage", "reception", "workshop", "gym")
PLACES = {room: (4 * (index % 3), 4 * (index // 3)) for index, room in enumerate(ROOMS)}  # a grid, in metres
BACKLOG = 6  # unfinished jobs
SPEED = 8.0  # m/s
MEAN_SECONDS_UP = 20.0  # Each kind of process is killed on its own, so outages overlap.
MOST_SECONDS_DOWN = 4.0
STUCK_SECONDS = 300.0  # If no job ends for this long, the unfinished ones count as lost.

Json = dict[str, Any]


@dataclass(frozen=True)
class Errand:
    request: Json
    stops: list[str]


def make_errand(number: int, rng: random.Random) -> Errand:
    """Returns a trip to one room or a delivery. Some name their vehicle, and some wait for a go-ahead."""
    stops = rng.sample(ROOMS, rng.choice((1, 2)))
    text = ("go to the {}", "take the box from the {} to the {}")[len(stops) - 1].format(*stops)
    vehicle = rng.choice(VEHICLES) if rng.random() < 0.3 else None
    request = {"instruction": text, "key": f"job-{number}", "vehicle": vehicle, "wait": rng.random() < 0.5}
    return Errand(request, stops)


def write_site(folder: Path) -> None:
    (folder / "waypoints").mkdir(parents=True)
    with (folder / "waypoints" / "grid.jsonl").open("w") as file:
        for room, place in PLACES.items():
            links = [other for other in ROOMS if math.dist(place, PLACES[other]) == 4]
            print(json.dumps({"id": room, "position": place, "links": links, "names": [room]}), file=file)


class Console:
    """The console's process, and a client of its API."""

    def __init__(self, out: Path, broker_url: str) -> None:
        self._log, self._port, self._token = out / "console.log", free_port(), secrets.token_hex(16)
        self._command = [sys.executable, "-m", "edgenavi", "console", "--data", str(out / "site")]
        self._command += ["--broker", broker_url, "--port", str(self._port), "--token", self._token]
        self._command += [f"--vehicle={name}" for name in VEHICLES]

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = psutil.Popen(self._command, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as output:
            if not output.readline():
                raise RuntimeError(f"the console did not start: see {self._log}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def call(self, method: str, route: str, body: Json | None = None) -> Json:
        """Returns the reply, and repeats the request until one comes."""
        headers, deadline = {"Authorization": f"Bearer {self._token}"}, time.monotonic() + STUCK_SECONDS
        while time.monotonic() < deadline:
            connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
            with suppress(OSError, HTTPException, json.JSONDecodeError):
                connection.request(method, f"/api/v1/{route}", body and json.dumps(body), headers)
                return dict(json.load(connection.getresponse()))
            time.sleep(0.2)
        raise RuntimeError(f"the console does not answer: see {self._log}")

    def all_jobs(self) -> list[Json]:
        jobs: list[Json] = self.call("GET", "jobs")["jobs"]
        while jobs and (older := self.call("GET", f"jobs?before={jobs[-1]['id']}")["jobs"]):
            jobs += older
        return jobs


class Car:
    """A virtual vehicle that starts again where it last reported, with no memory of its order."""

    def __init__(self, name: str, broker_url: str) -> None:
        self.name, self._broker_url = name, broker_url
        self.lives: list[VirtualVehicle] = []

    def start(self) -> None:
        at = self.lives[-1].state["agvPosition"] if self.lives else {"x": 0.0, "y": 0.0}
        life = VirtualVehicle(self._broker_url, at["x"], at["y"], speed=SPEED, name=self.name)
        self.lives.append(life.__enter__())

    def kill(self) -> None:
        self.lives[-1].__exit__()

    def orders(self) -> list[tuple[str, str]]:
        """Returns each order that it took, with the last node that it reached on that order."""
        runs = (run for life in self.lives for run in groupby(life.states, lambda state: state["orderId"]))
        return [(order, list(states)[-1]["lastNodeId"]) for order, states in runs if order]

    def was_in(self, room: str, at: float) -> bool:
        """Returns whether its last position before that time was the room's."""
        states = (state for life in reversed(self.lives) for state in reversed(life.states))
        position = next(state for state in states if state["printedAt"] <= at)["agvPosition"]
        return math.dist((position["x"], position["y"]), PLACES[room]) <= ARRIVAL_METRES


def kill_at_random(victims: list[Any], rng: random.Random, done: threading.Event) -> int:
    """Kills one of the processes now and then with SIGKILL, and starts it again. Returns how often."""
    kills = 0
    while not done.wait(rng.expovariate(1 / MEAN_SECONDS_UP)):
        victim = rng.choice(victims)
        victim.kill()
        kills += 1
        time.sleep(rng.uniform(0, MOST_SECONDS_DOWN))
        victim.start()
    return kills


def give_jobs(console: Console, errands: list[Errand]) -> dict[int, float]:
    """Gives each job twice with its key, and lets waiting ones go on. Returns MB of memory by jobs ended."""
    given, ended, ended_at, memory = 0, 0, time.monotonic(), {}
    while ended < len(errands) and time.monotonic() - ended_at < STUCK_SECONDS:
        unfinished = console.call("GET", "jobs?limit=0")["jobs"]
        if given - len(unfinished) > ended:
            ended, ended_at = given - len(unfinished), time.monotonic()
            with suppress(psutil.Error):
                memory[ended] = console.process.memory_info().rss / 1e6
        for job in unfinished:
            if job["can_resume"]:
                console.call("POST", f"jobs/{job['id']}/resume")
        for errand in errands[given : given + max(BACKLOG - len(unfinished), 0)]:
            console.call("POST", "jobs", errand.request)
            console.call("POST", "jobs", errand.request)
            given += 1
        time.sleep(0.25)
    return memory


def find_faults(errands: list[Errand], jobs: list[Json], cars: list[Car]) -> list[str]:
    """Returns each way in which the console's list and the vehicles' own accounts show a fault."""
    taken = [(order, car, node) for car in cars for order, node in car.orders()]
    faults = [f"order {o} was taken {n} times" for o, n in Counter(o for o, *_ in taken).items() if n > 1]
    unclaimed = {order: (car.name, node) for order, car, node in taken}
    for errand in errands:
        key = errand.request["key"]
        if len(listed := [job for job in jobs if job["key"] == key]) != 1:
            faults.append(f"{key} is listed {len(listed)} times")
            continue
        (job,) = listed
        sent = re.findall(r"order (\S+) was sent", " ".join(event["text"] for event in job["events"]))
        driven = [unclaimed.pop(order) for order in sent if order in unclaimed]
        if not is_borne_out(errand, job, driven, cars):
            faults.append(f"{key} is {job['state']} ({job['reason']}), and {driven} was driven for {errand}")
    return faults + [f"order {order} belongs to no job" for order in unclaimed]


def is_borne_out(errand: Errand, job: Json, driven: list[tuple[str, str]], cars: list[Car]) -> bool:
    """Returns whether the job has ended, and its vehicle made each stop that it lists, in order and once."""
    name = errand.request["vehicle"] or job["vehicle"]
    car = next((car for car in cars if car.name == name), None)
    times = [event["at"] for event in job["events"] if event["text"].startswith("it reached")]
    made = errand.stops[: len(times)]
    if not (car and job["visited"] == made and all(map(car.was_in, made, times))):
        return False
    orders = [(name, stop) for stop in made]
    expected = orders, orders[1:]  # A vehicle that stands at its first stop is sent no order for that.
    if job["state"] == "failed":  # Its last order may have been cut short.
        return driven in expected or driven[:-1] in expected
    return job["state"] == "arrived" and made == errand.stops and driven in expected


def report(jobs: list[Json], kills: dict[str, int], memory: dict[int, float], faults: list[str]) -> None:
    print("kills:", kills)
    for (state, reason), count in Counter((job["state"], job["reason"]) for job in jobs).most_common():
        print(f"{count:5} {state} {reason}")
    marks = (
        max(n for n in memory if n <= max(len(jobs) * tenth // 10, min(memory))) for tenth in range(1, 11)
    )
    print("the console's MB by jobs ended:", ", ".join(f"{n}: {memory[n]:.1f}" for n in marks))
    print(f"{len(faults)} faults", *faults, sep="\n")


def main() -> None:
    kinds = ("console", "broker", "vehicle")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kill", nargs="*", choices=kinds, default=kinds)
    arguments = parser.parse_args()
    rng, done = random.Random(arguments.seed), threading.Event()
    errands = [make_errand(number, rng) for number in range(arguments.jobs)]
    write_site(arguments.out / "site")
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(arguments.out))
        console, cars = Console(arguments.out, broker.url), [Car(name, broker.url) for name in VEHICLES]
        for process in (console, *cars):
            process.start()
            stack.callback(process.kill)
        victims = {"console": [console], "broker": [broker], "vehicle": cars}
        with ThreadPoolExecutor() as pool:
            killing = [
                pool.submit(kill_at_random, victims[kind], random.Random(rng.random()), done)
                for kind in arguments.kill
            ]
            try:
                memory = give_jobs(console, errands)
            finally:
                done.set()
        jobs = console.all_jobs()
    kills = {kind: each.result() for kind, each in zip(arguments.kill, killing, strict=True)}
    report(jobs, kills, memory, faults := find_faults(errands, jobs, cars))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
