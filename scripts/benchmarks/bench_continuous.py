"""Measures a continuous planner fleet of real processes on Mosquitto, in five of R2R's small houses.

`idle` times how long the fleet takes to come to rest and to wake. `soak` keeps it awake with edits that add
nothing, which is the worst case for overfitting, and kills its processes. A quarter of each house's paths is
held out for scoring.

Run from the checkout: python -m scripts.benchmarks.bench_continuous R2R OUT idle soak
"""

import argparse
import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from coordinator.run import read_global, read_settings, read_status
from edge_client.federation.store import read_client
from scripts.benchmarks.scoring import success_rate
from shared.storage import write_atomically
from sim_bridges.data.folder import DataFolder
from tests.brokers import Mosquitto, wait_until

SCANS = ("Pm6F8kyY3z2", "HxpKQynjfin", "D7G3Y4RVNrH", "PuKPg4mmafe", "17DRP5sb8fy")
COORDINATOR = "coordinator"
REST_SECONDS, SECONDS_BETWEEN_KILLS = 60, 40


class Fleet(ExitStack):
    def __init__(self, data: Path, out: Path, settings: list[str], join_flags: list[str]) -> None:
        super().__init__()
        self.out, self.run, self._join_flags = out, out / "run", join_flags
        self.processes: dict[str, psutil.Popen] = {}
        records = json.loads(DataFolder(data).annotation_file("train").read_bytes())
        self._records = {scan: [record for record in records if record["scan"] == scan] for scan in SCANS}
        for scan in SCANS:
            (out / scan / "data").mkdir(parents=True)
            for part in ("connectivity", "captions"):
                (out / scan / "data" / part).symlink_to(data / part)
            (out / scan / "data/val_seen.json").write_text(json.dumps(self._records[scan][::4]))
            del self._records[scan][::4]
            self.write_demonstrations(scan, leave_out=0)
        init = "coordinator", "init", self.run, "--continuous", "--preset", "planner", *settings
        subprocess.run([sys.executable, "-m", "edgenavi", *init], check=True, stdout=subprocess.DEVNULL)
        self._url = self.enter_context(Mosquitto(out / "broker")).url
        self.callback(lambda: [self.kill(name) for name in list(self.processes)])

    def write_demonstrations(self, scan: str, leave_out: int | None = None) -> None:
        records = self._records[scan]
        kept = [each for n, each in enumerate(records) if leave_out is None or n != leave_out % len(records)]
        write_atomically(self.out / scan / "data/train.json", json.dumps(kept).encode())

    def start(self, name: str) -> None:
        home = self.out / name
        flags = [flag.format(home=home) for flag in self._join_flags]
        join = "join", "--data", home / "data", "--state", home / "state", *flags
        command = ("coordinator", "serve", self.run) if name == COORDINATOR else join
        with (self.out / f"{name}.log").open("a") as log:
            arguments = [sys.executable, "-m", "edgenavi", *command, "--broker", self._url]
            self.processes[name] = psutil.Popen(arguments, stdout=log, stderr=log)

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        assert process.poll() is None, f"{name} ended by itself; see its log"
        process.kill()
        process.wait()

    def cpu_seconds(self) -> dict[str, float]:
        return {name: sum(process.cpu_times()[:4]) for name, process in self.processes.items()}

    def is_idle(self) -> bool:
        time.sleep(0.3)
        status = read_status(self.run)
        return status.state == "idle" and len(status.clients) == len(SCANS)


def idle(data: Path, out: Path) -> None:
    with Fleet(data, out, [], ["--export", "{home}/bundle", "--share-score"]) as fleet:
        started = time.monotonic()
        for name in (COORDINATOR, *SCANS):
            fleet.start(name)
        wait_until(fleet.is_idle, 3600)
        before, status = fleet.cpu_seconds(), read_status(fleet.run)
        seconds = time.monotonic() - started
        print(f"idle after {seconds:.0f} s, {sum(before.values()):.0f} CPU s and {status.round} rounds")
        time.sleep(REST_SECONDS)
        shares = {name: (now - before[name]) / REST_SECONDS for name, now in fleet.cpu_seconds().items()}
        assert fleet.is_idle() and read_status(fleet.run).round == status.round
        print(
            f"at rest: coordinator {shares.pop(COORDINATOR):.2%} of a core, robots "
            f"{max(shares.values()):.2%}; shared SR {read_status(fleet.run).sr:.0f}"
        )
        started = time.monotonic()
        fleet.write_demonstrations(SCANS[0])
        wait_until(lambda: not fleet.is_idle(), 600)
        woke = time.monotonic() - started
        wait_until(fleet.is_idle, 600)
        print(f"a new demonstration: awake after {woke:.0f} s, idle after {time.monotonic() - started:.0f} s")


def soak(data: Path, out: Path, rounds: int) -> None:
    chance, back_at, kills = random.Random(0), dict.fromkeys((COORDINATOR, *SCANS), 0.0), 0
    marks = [rounds * fortieths // 40 for fortieths in (1, 5, 10, 20, 30, 40)]
    with Fleet(data, out, ["--per-round=3", "--set=federation.deadline_seconds=10"], []) as fleet:
        print("round  kills  run MB  state MB  coordinator MB  robot MB  own SR  unseen SR", flush=True)
        kill_at = time.monotonic() + SECONDS_BETWEEN_KILLS
        while marks:
            now = time.monotonic()
            for name in [name for name in back_at if name not in fleet.processes and now >= back_at[name]]:
                fleet.start(name)
            # The coordinator is spared in the second half and one robot throughout, or no leak could show.
            if now >= kill_at:
                victims = [*SCANS[1:], *[COORDINATOR] * (len(marks) > 3)]
                name = chance.choice([name for name in victims if name in fleet.processes])
                fleet.kill(name)
                back_at[name] = now + chance.choice([0, 0, 60]) * (name != COORDINATOR)
                kill_at, kills = now + SECONDS_BETWEEN_KILLS, kills + 1
            fleet.write_demonstrations(chance.choice(SCANS), leave_out=chance.randrange(100))
            time.sleep(1)
            if (closed := read_status(fleet.run).round) >= marks[0] and COORDINATOR in fleet.processes:
                print(f"{closed:5}  {kills:5}  {_measures(fleet, data)}", flush=True)
                del marks[0]


def _measures(fleet: Fleet, data: Path) -> str:
    run, state = (
        sum(entry.stat().st_size for entry in list(folder.rglob("[!.]*")) if entry.exists()) / 1e6
        for folder in (fleet.run, fleet.out / SCANS[0] / "state")
    )
    coordinator, robot = (fleet.processes[name].memory_info().rss / 1e6 for name in (COORDINATOR, SCANS[0]))
    settings, final, won, tried = read_settings(fleet.run), read_global(fleet.run), 0.0, 0
    for scan in SCANS:
        home = DataFolder(fleet.out / scan / "data")
        episodes, own = home.episodes("val_seen"), read_client(fleet.out / scan / "state").private.weights
        won, tried = (
            won + success_rate(home, settings, episodes, own, home.demonstrations()) * len(episodes),
            tried + len(episodes),
        )
    folder = DataFolder(data)
    unseen = success_rate(folder, settings, folder.episodes("val_unseen"), final)
    return f"{run:6.1f}  {state:8.1f}  {coordinator:14.0f}  {robot:8.0f}  {won / tried:6.1f}  {unseen:9.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", choices=("idle", "soak"))
    parser.add_argument("--rounds", type=int, default=2000)
    given = parser.parse_args()
    if "idle" in given.cases:
        idle(given.data.absolute(), given.out.absolute() / "idle")
    if "soak" in given.cases:
        soak(given.data.absolute(), given.out.absolute() / "soak", given.rounds)


if __name__ == "__main__":
    main()
