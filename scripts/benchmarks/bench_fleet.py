"""Measures the coordinator with a large fleet, and how its cost grows with clients and rounds. Linux only.

Run from the checkout: python -m scripts.benchmarks.bench_fleet scale|dropouts|growth
"""

import argparse

from edge_client.agents import agent_for
from scripts.benchmarks.idle_fleet import Outcome, run_idle_fleet
from shared.settings.choices import changed
from shared.settings.schema import Settings


def run(clients: int, dropout: float = 0.0, **federation: float) -> Outcome:
    choices = {"aggregation": "mean", **federation}
    settings = changed(Settings(), {f"federation.{key}": value for key, value in choices.items()})
    return run_idle_fleet(settings, agent_for(settings).initial_weights(), clients, dropout)


def scale() -> None:
    print_and_check(run(10_000, per_round=1000, rounds=2))


def dropouts() -> None:
    print_and_check(run(1000, dropout=0.1, per_round=200, rounds=10, deadline_seconds=20))


def print_and_check(outcome: Outcome) -> None:
    print("round  cohort  included  refused  missing  seconds")
    for record in outcome.history:
        counts = len(record.cohort), len(record.included), len(record.refused), len(record.missing)
        print("{:5}  {:6}  {:8}  {:7}  {:7}  {:7.1f}".format(record.round, *counts, record.seconds))
    settled = {(r.round, name) for r in outcome.history for name in (*r.included, *r.refused)}
    unaccounted = outcome.acknowledged - settled
    coordinator, broker = outcome.cost.peak_megabytes
    print(
        f"{len(outcome.acknowledged)} updates acknowledged, {len(unaccounted)} neither included nor refused"
    )
    print(f"peak memory: coordinator {coordinator:.0f} MB, Mosquitto {broker:.0f} MB")
    print(f"their CPU a round: {sum(outcome.cost.cpu_seconds) / (len(outcome.history) - 1):.1f} s")
    if unaccounted or coordinator >= 300:
        raise SystemExit("an acknowledged update was lost, or the coordinator passed 300 MB")


def growth() -> None:
    """Prints the cost of fleets whose clients all take every turn. An extra first round is a warm-up."""
    print("clients  rounds  CPU s     x  seconds     x  coordinator MB     x")
    base = None
    for clients, rounds in ((20, 10), (200, 10), (20, 100)):
        cost = run(clients, per_round=clients, min_clients=clients, rounds=rounds + 1).cost
        figures = sum(cost.cpu_seconds), cost.seconds, cost.peak_megabytes[0]
        base = base or figures
        pairs = [
            part for figure, first in zip(figures, base, strict=True) for part in (figure, figure / first)
        ]
        print(
            "{:7}  {:6}  {:5.1f}  {:4.1f}  {:7.1f}  {:4.1f}  {:14.0f}  {:4.2f}".format(
                clients, rounds, *pairs
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scale", "dropouts", "growth"])
    {"scale": scale, "dropouts": dropouts, "growth": growth}[parser.parse_args().what]()
