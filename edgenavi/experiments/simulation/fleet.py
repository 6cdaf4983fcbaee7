"""Runs a simulation and sums it up. The coordinator runs in this process, and the clients in a pool."""

import math
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from coordinator.broker.embedded import embedded_broker
from coordinator.keyholder.serve import serve as serve_sums
from coordinator.records import RoundRecord
from coordinator.run import read_global, read_history, read_status
from coordinator.serve import serve
from edge_client.agents import agent_for
from edgenavi.experiments.reporting.events import live_events
from edgenavi.experiments.simulation.evaluation import (
    EpisodeResult,
    Evaluator,
    by_house,
    held_out,
    metrics_of,
    successes,
)
from edgenavi.experiments.simulation.experiment import (
    Experiment,
    Fleet,
    form_fleet,
    keyholder_of,
    open_run,
    with_keyholder,
)
from edgenavi.experiments.simulation.host import Assignment, ClientReport, host
from edgenavi.experiments.simulation.pools import Pool, open_pool
from edgenavi.experiments.simulation.summary import (
    CURVE_EVERY,
    CurvePoint,
    HouseSummary,
    RoundScore,
    Summary,
    append_score,
    read_scores,
    results_file,
    write_summary,
)
from shared.errors import BrokerError, InputError
from shared.mqtt.address import Address
from shared.mqtt.connection import Disconnected
from shared.mqtt.link import Link
from shared.mqtt.topics import Topics
from shared.navigation.results import write_results
from shared.storage import lock_folder
from shared.versions import installed_versions
from shared.weights import Weights
from sim_bridges.features.source import load_house

OnProgress = Callable[[int, str], None]  # rounds closed, and a few words on where things stand
OnRound = Callable[[RoundRecord, Weights], None]


def simulate(
    experiment: Experiment, cluster: str | None = None, on_progress: OnProgress = lambda *_: None
) -> Summary:
    """Runs the experiment to its end, from wherever an earlier attempt stopped, and returns its summary."""
    if cluster and not experiment.broker:
        raise InputError("--cluster needs --broker: the embedded broker is for this machine alone")
    if experiment.settings.federation.continuous:
        raise InputError("federation.continuous: a simulation must end; `coordinator init` takes it")
    folder = experiment.open_data()
    fleet = form_fleet(experiment, folder)
    experiment = fleet.experiment
    features, needs_captions = experiment.settings.features, agent_for(experiment.settings).needs_captions
    house = partial(
        load_house, folder, features=features, file=experiment.features, needs_captions=needs_captions
    )
    seen = Evaluator(experiment, held_out(folder, experiment, "val_seen", fleet.train_episodes), house)
    unseen = Evaluator(experiment, held_out(folder, experiment, "val_unseen"), house)
    house(next(iter(fleet.train_episodes)))  # Wrong features should show before a run is made for them.
    name = f"simulation-{secrets.token_hex(4)}"  # Simulations can share a broker.
    # The broker outlasts the pool, or clients that are being stopped would report its loss.
    with (
        lock_folder(experiment.run / "clients"),
        _broker(experiment, name) as address,
        open_pool(cluster) as pool,
    ):
        fleet = with_keyholder(fleet) if experiment.secure else fleet
        open_run(fleet)
        with _score_rounds(experiment, seen, on_progress) as on_round:
            reports = _federate(fleet, pool, address, name, on_round)
        on_progress(read_status(experiment.run).round, "scoring")
        final = read_global(experiment.run)
        return _summarize(
            fleet, reports, {"val_seen": seen.evaluate(final), "val_unseen": unseen.evaluate(final)}
        )


@contextmanager
def _score_rounds(experiment: Experiment, evaluator: Evaluator, on_progress: OnProgress) -> Iterator[OnRound]:
    """Yields the function to call after each round, which reports progress and scores the global model.

    Scoring runs on a thread, so that no round waits for it.
    """
    note = ""
    scoring: list[Future[None]] = []

    def score(number: int, weights: Weights) -> None:
        nonlocal note
        if results := evaluator.evaluate(weights):
            sr = metrics_of(results)["sr"]
            append_score(experiment.run, RoundScore(round=number, successes=successes(results)))
            events.add_sr(number, "global", sr)
            note = f"global val_seen SR {sr:.1f} after round {number}"

    def on_round(record: RoundRecord, weights: Weights) -> None:
        events.add_round(record)
        if record.round % CURVE_EVERY == 0:
            scoring.append(scorer.submit(score, record.round, weights))
        is_last = record.round >= experiment.settings.federation.rounds
        on_progress(record.round, "last turns" if is_last else note)

    on_progress(read_status(experiment.run).round, "starting clients")
    folder = Path(experiment.events_folder) if experiment.events_folder else None
    with live_events(folder) as events, ThreadPoolExecutor(1) as scorer:
        yield on_round
    for each in scoring:
        each.result()


def _federate(fleet: Fleet, pool: Pool, address: Address, name: str, on_round: OnRound) -> list[ClientReport]:
    """Serves the run to the pool's clients, and returns their reports once all have had their last turn."""
    experiment, stop = fleet.experiment, threading.Event()
    credentials = experiment.credentials()
    is_done = read_status(experiment.run).state == "done"
    with ThreadPoolExecutor(2) as servers:
        assignments = [
            Assignment(
                experiment=experiment, clients=clients, broker=str(address), fleet=name, is_done=is_done
            )
            for clients in _assign_clients(fleet, pool.size)
        ]
        hosts = pool.start(host, assignments)
        coordinate = partial(serve, experiment.run, on_round=on_round, stay=True)
        serving: list[Future[Any]] = [servers.submit(coordinate, address, credentials, fleet=name, stop=stop)]
        if experiment.secure:  # A simulation's folder may be moved, and its key holder hides nothing.
            hold_keys = partial(serve_sums, keyholder_of(experiment), was_moved=True)
            serving.append(servers.submit(hold_keys, address, credentials, fleet=name, stop=stop))
        try:
            # A server ends before the hosts only by an error, which this raises.
            ended = islice(as_completed([*hosts, *serving]), len(hosts))
            return [report for future in ended for report in future.result()]
        finally:
            stop.set()


def _assign_clients(fleet: Fleet, hosts: int) -> list[dict[str, tuple[str, ...]]]:
    """Returns each host's clients. They are handed out in turn, from the largest to the smallest."""
    by_size = sorted(fleet.clients, key=lambda name: -fleet.train_episodes[fleet.clients[name][0]])
    # Each host takes about half a gigabyte, and more hosts than a cohort has clients gain little.
    hosts = min(hosts, len(by_size), max(4, fleet.experiment.settings.federation.per_round))
    return [{name: fleet.clients[name] for name in by_size[first::hosts]} for first in range(hosts)]


@contextmanager
def _broker(experiment: Experiment, fleet_name: str) -> Iterator[Address]:
    if not experiment.broker:
        with embedded_broker() as address:
            yield address
        return
    address, topic = Address.parse(experiment.broker), Topics(fleet_name).announcement
    credentials = experiment.credentials()
    # A robot waits for its broker, but here an absent one is a mistake to report.
    with Link(address, credentials, name="simulate", subscriptions=[topic]) as link:
        if isinstance(event := link.receive(None), Disconnected):
            raise BrokerError(f"--broker {address}: {event.reason}; `edgenavi doctor --broker` says more")
    yield address


def _summarize(
    fleet: Fleet, reports: Sequence[ClientReport], global_results: Mapping[str, list[EpisodeResult]]
) -> Summary:
    """Writes the run's trajectories and its summary, and returns the summary."""
    experiment = fleet.experiment
    status, history = read_status(experiment.run), read_history(experiment.run)
    personal = sorted((result for report in reports for result in report.results), key=lambda r: r.instr_id)
    for model, splits in (("personal", {"val_seen": personal}), ("global", global_results)):
        for split, results in splits.items():
            write_results(
                results_file(experiment.run, model, split), {r.instr_id: r.trajectory for r in results}
            )
    summary = Summary(
        data=experiment.data,
        settings=experiment.settings,
        rounds=status.round,
        model_sha256=status.model_sha256,
        bytes_up=status.bytes_up,
        bytes_down=status.bytes_down,
        parameters=sum(map(math.prod, agent_for(experiment.settings).tensor_shapes().values())),
        seconds=sum(record.seconds for record in history),
        personal={"val_seen": metrics_of(personal)},
        global_={split: metrics_of(results) for split, results in global_results.items()},
        curve=[_curve_point(entry, reports, history, len(personal)) for entry in read_scores(experiment.run)],
        houses=_house_summaries(fleet, reports, global_results["val_seen"]),
        versions=installed_versions(),
        shares_words=experiment.shares_words,
    )
    write_summary(experiment.run, summary)
    return summary


def _curve_point(
    entry: RoundScore, reports: Sequence[ClientReport], history: Sequence[RoundRecord], episodes: int
) -> CurvePoint:
    own = dict(entry.successes)
    for report in reports:
        for turn in report.turns:
            if turn.round <= entry.round:
                own |= turn.successes
    so_far = [record for record in history if record.round <= entry.round]
    return CurvePoint(
        round=entry.round,
        global_sr=100 * sum(entry.successes.values()) / episodes,
        personal_sr=100 * sum(own.values()) / episodes,
        bytes_up=sum(record.bytes_up for record in so_far),
        bytes_down=sum(record.bytes_down for record in so_far),
    )


def _house_summaries(
    fleet: Fleet, reports: Sequence[ClientReport], global_results: Sequence[EpisodeResult]
) -> dict[str, HouseSummary]:
    houses, by_global = {}, by_house(global_results)
    for report in reports:
        by_own = by_house(report.results)
        for scan in fleet.clients[report.name]:
            houses[scan] = HouseSummary(
                train_episodes=fleet.train_episodes[scan],
                turns=len(report.turns),
                kept=dict(Counter(layer for turn in report.turns for layer in turn.personal)),
                last_kept=report.turns[-1].personal if report.turns else (),
                personal=metrics_of(by_own.get(scan, [])),
                global_=metrics_of(by_global.get(scan, [])),
            )
    return dict(sorted(houses.items()))
