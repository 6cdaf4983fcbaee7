"""The demo: a wording that fails in an office is corrected in a clinic, and then works in the office."""

from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from coordinator.run import is_run, read_settings
from edge_client.agents import choose_settings
from edge_client.runtime.policy import Policy
from edgenavi.experiments.simulation.experiment import Experiment
from edgenavi.experiments.simulation.fleet import OnProgress, simulate
from edgenavi.experiments.simulation.host import state_folder
from edgenavi.experiments.simulation.summary import Summary
from edgenavi.runs import base_bundle, export_model
from shared.navigation.episode import Episode
from shared.settings.choices import changed
from shared.site.model import Site, Waypoint, both_ways
from shared.site.store import SiteStore

SETTINGS = changed(choose_settings(default_preset="planner"), {"federation.rounds": 8})
LEARNER, TEACHER = "office", "clinic"
BUNDLE, START = "bundle", "hall"  # the learner's
_ROOMS = {
    LEARNER: ("the mail room", "reception", "accounts", "the print shop"),
    TEACHER: ("the ward", "the pharmacy", "radiology", "the lab"),
    "hotel": ("the bar", "the spa", "the laundry", "the kitchen"),
}

Errand = tuple[str, tuple[str, ...]]  # an instruction, and the names of its stops
CORRECTIONS: tuple[Errand, ...] = (
    ("do the ward on the way back from the pharmacy", ("the pharmacy", "the ward")),
    ("do radiology on the way back from the lab", ("the lab", "radiology")),
    ("do the lab on your way back from the ward", ("the ward", "the lab")),
)
_ASKED: tuple[Errand, ...] = (
    ("do accounts on the way back from the mail room", ("the mail room", "accounts")),
    ("do reception on your way back from the print shop", ("the print shop", "reception")),
)


class Answer(Struct, frozen=True):
    stops: tuple[str, ...]  # by name
    sure: bool


class Question(Struct, frozen=True):
    """An instruction in the office, with the answers on its first day and after the fleet's run."""

    instruction: str
    meant: tuple[str, ...]
    before: Answer
    after: Answer

    def remark(self, answer: Answer) -> str:
        return f"{'right' if answer.stops == self.meant else 'wrong'}, {'sure' if answer.sure else 'unsure'}"


def run_demo(out: Path, on_progress: OnProgress) -> tuple[Summary, list[Question]]:
    """Runs the fleet, or finishes the run that `out` holds. One with other sites gives no questions."""
    data = out / "data"
    if not is_run(out):
        for name, rooms in _ROOMS.items():
            _store(data, _site(name, rooms, CORRECTIONS if name == TEACHER else ()))
    settings = read_settings(out) if is_run(out) else SETTINGS
    experiment = Experiment(data=str(data.absolute()), out=str(out.absolute()), settings=settings)
    summary = simulate(experiment, None, on_progress)
    if LEARNER not in summary.houses:
        return summary, []
    on_progress(summary.rounds, "exporting")
    own = export_model(state_folder(out, LEARNER), out / BUNDLE)
    before, after = (Policy(bundle, data, LEARNER) for bundle in (base_bundle(), own))
    return summary, [
        Question(said, meant, _answer(before, said), _answer(after, said)) for said, meant in _ASKED
    ]


def _answer(policy: Policy, instruction: str) -> Answer:
    plan = policy.plan(instruction, START)
    return Answer(tuple(plan.stops), plan.sure)


def _site(name: str, rooms: tuple[str, ...], corrections: tuple[Errand, ...]) -> Site:
    """Returns rooms off a corridor. A room's id is its name."""
    halls = [Waypoint(f"hall {n}" if n else START, (4.0 * n, 0.0)) for n in range(len(rooms) + 1)]
    named = [Waypoint(room, (4.0 * n, 4.0), names=(room,)) for n, room in enumerate(rooms, 1)]
    links = [(a.id, b.id) for a, b in (*pairwise(halls), *zip(halls[1:], named, strict=True))]
    site = Site.of(name, halls + named, both_ways(links))
    return site.with_episodes([_correction(site, *each) for each in corrections])


def _correction(site: Site, instruction: str, stops: tuple[str, ...]) -> Episode:
    path = [START]
    for stop in stops:
        path += site.graph.shortest_path(path[-1], stop)[1:]
    return Episode(instruction, instruction, site.name, instruction, tuple(path), 0.0, stops=stops)


def _store(data: Path, site: Site) -> None:
    SiteStore(data).edit(site.name, lambda _: site)
