"""Hosts some of a simulation's clients in one process, each on a thread with its own connection."""

import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from msgspec import Struct

from edge_client.federation.join import join
from edge_client.federation.store import PREVIOUS_FILE, is_client, read_client
from edge_client.local_trainer import LocalTrainer
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Trained, Turn
from edgenavi.experiments.simulation.evaluation import EpisodeResult, Evaluator, held_out, successes
from edgenavi.experiments.simulation.experiment import Experiment, admissions_of
from edgenavi.experiments.simulation.methods import load_method
from edgenavi.experiments.simulation.summary import CURVE_EVERY, RoundScore, append_score, read_scores
from shared.mqtt.address import Address
from shared.mqtt.topics import quote_name
from sim_bridges.data.folder import DataFolder


class Assignment(Struct, frozen=True, kw_only=True):
    """The clients that one process is to host, and where they find their run."""

    experiment: Experiment
    clients: dict[str, tuple[str, ...]]  # each one's houses, by name
    broker: str
    fleet: str
    is_done: bool = False  # the run has ended, so a client that has its last turn need not connect


class ClientReport(Struct, frozen=True):
    name: str
    results: list[EpisodeResult]  # val_seen, with its final model
    turns: list[RoundScore]


def state_folder(run: Path, name: str) -> Path:
    return run / "clients" / quote_name(name)


def host(assignment: Assignment) -> list[ClientReport]:
    """Runs the clients to their last turn, and returns their reports. Any error is raised at once."""
    folder = assignment.experiment.open_data()
    # Threads that train at once only slow each other, so one computes while a second may wait for the disk.
    computing, in_memory = threading.Lock(), threading.Semaphore(2)
    clients = [_Client(assignment, folder, name, computing) for name in assignment.clients]
    pool = ThreadPoolExecutor(len(clients))
    running = [pool.submit(client.take_part, in_memory) for client in clients]
    for ended in wait(running, return_when=FIRST_EXCEPTION).done:
        ended.result()
    return [client.report() for client in clients]


class _Client:
    def __init__(
        self, assignment: Assignment, folder: DataFolder, name: str, computing: threading.Lock
    ) -> None:
        experiment, scans = assignment.experiment, assignment.clients[name]
        self._assignment, self._name, self._computing = assignment, name, computing
        self._state = state_folder(experiment.run, name)
        self._method = load_method(experiment.settings.method)
        source = TrainingData(folder, scans, languages=experiment.languages, feature_file=experiment.features)
        self._learner = LocalTrainer(source, experiment.device, self._method.start)
        demonstrations, houses = source(experiment.settings)
        seen = held_out(folder, experiment, "val_seen", scans)
        self._evaluator = Evaluator(experiment, seen, houses.__getitem__, demonstrations)

    def take_part(self, gate: threading.Semaphore) -> None:
        assignment = self._assignment
        with gate:
            if assignment.is_done and is_client(self._state) and self._has_last_turn():
                return
        join(
            Address.parse(assignment.broker),
            assignment.experiment.credentials(),
            fleet=assignment.fleet,
            name=self._name,
            state=self._state,
            learner=self,
            shares_words=assignment.experiment.shares_words,
            admissions=admissions_of(assignment.experiment, self._name),
            on_turn=self._record_turn,
            gate=gate,
            guards_restores=False,  # A simulation may be copied, and has no owner's choices to lose.
        )

    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        with self._computing:
            return self._learner.take_turn(turn, private)

    def report(self) -> ClientReport:
        (self._state / PREVIOUS_FILE).unlink(missing_ok=True)
        results = self._evaluator.evaluate(read_client(self._state).private.weights)
        return ClientReport(self._name, results, read_scores(self._state))

    def _has_last_turn(self) -> bool:
        return read_client(self._state).round > self._assignment.experiment.settings.federation.rounds

    def _record_turn(self, turn: Turn, trained: Trained) -> None:
        # A pooled client has a turn in every round, but the curve needs its scores only every few rounds.
        is_on_a_curve = not turn.is_last and (not self._method.pooled or turn.round % CURVE_EVERY == 0)
        with self._computing:
            results = self._evaluator.evaluate(trained.private.weights) if is_on_a_curve else []
        entry = RoundScore(round=turn.round, successes=successes(results), personal=trained.private.personal)
        append_score(self._state, entry)
