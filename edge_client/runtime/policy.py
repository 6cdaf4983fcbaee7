"""An exported policy: give it an instruction, then ask for a plan, or at each viewpoint where to go."""

import copy
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

from numpy.typing import ArrayLike

from edge_client.agents import agent_for
from edge_client.agents.interface import Follower, SitePlanner
from edge_client.runtime.answers import Decision, Plan
from edge_client.runtime.bundle import IMAGE, Bundle, read_bundle
from edge_client.runtime.following import PlanFollower
from edge_client.runtime.sites import blocked_numbers, open_site, waypoint_number
from edge_client.runtime.view_encoder import ViewEncoder
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate
from shared.navigation.words import split_words
from sim_bridges.house import House

__all__ = ["Candidate", "Decision", "Plan", "Policy", "Trip"]

_MAX_MEASURE = 1e6  # radians or metres
_NO_PLANNER = "this bundle chooses a step at a time and takes no map; `edgenavi train` makes a planner's"

_log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]
Blocked = Iterable[str | Sequence[str]]


class Policy:
    """A loaded bundle. Any number of trips and threads may share one.

    A planner takes its site from the data folder `site`, with its names and demonstrations as they are now,
    or else from the bundle. `scan` chooses among several, and `features` is the site's feature file.
    """

    def __init__(
        self,
        bundle: AnyPath | Bundle,
        site: AnyPath | None = None,
        scan: str | None = None,
        features: AnyPath | None = None,
    ) -> None:
        loaded = bundle if isinstance(bundle, Bundle) else read_bundle(Path(bundle))
        self.settings, agent = loaded.settings, agent_for(loaded.settings)
        self.sight = ViewEncoder(loaded.settings.features, loaded.graphs.get(IMAGE))
        self.is_planner = agent.uses_map
        self._runtime = cast(Any, agent.runtime(loaded.graphs, loaded.files))  # of the one kind or the other
        self._site: SitePlanner | None = None
        if self.is_planner:
            data, file = (None if path is None else Path(path) for path in (site, features))
            self._site = open_site(self._runtime, self.settings.features, data, scan, file)
        elif site is not None:
            raise InputError(_NO_PLANNER)

    @property
    def graph(self) -> Graph:
        return self._planner().graph

    def plan(self, instruction: str, start: str, heading: float = 0.0, blocked: Blocked = ()) -> Plan:
        """`blocked` holds waypoints to keep out of, and pairs of them: lanes from the first to the second."""
        planner = self._planner()
        _check_instruction(instruction, heading)
        here = waypoint_number(planner.graph, start)
        return planner.plan(instruction, here, heading, *blocked_numbers(planner.graph, blocked))

    def reroute(self, stops: Sequence[str], start: str, heading: float = 0.0, blocked: Blocked = ()) -> Plan:
        """The shortest way through the stops that remain of a plan."""
        here, *numbers = (waypoint_number(self.graph, each) for each in (start, *stops))
        return self._planner().reroute(numbers, here, heading, *blocked_numbers(self.graph, blocked))

    def start(self, instruction: str, heading: float = 0.0) -> "Trip":
        """`heading` is where the robot faces as it hears the instruction: radians clockwise from +y."""
        _check_instruction(instruction, heading)
        if not self.is_planner:
            return Trip(self._runtime.start(instruction, heading), self.sight)
        self._planner()
        follower = PlanFollower(
            lambda start, blocked: self.plan(instruction, start, heading, blocked),
            lambda stops, start, blocked: self.reroute(stops, start, heading, blocked),
        )
        return Trip(follower, self.sight)

    def _planner(self) -> SitePlanner:
        if self._site is None:
            no_site = (
                "this bundle is a fleet's, and holds no site: give --data DIR, or Policy(bundle, site=DIR)"
            )
            raise InputError(no_site if self.is_planner else _NO_PLANNER)
        return self._site


def in_house(policy: Policy, house: House, demonstrations: Callable[[], Sequence[Episode]]) -> Policy:
    """A planner as a simulator runs it in this house. Only a robot's own model knows the demonstrations."""
    placed = copy.copy(policy)
    is_home = house.graph.scan in policy._runtime.scans
    placed._site = policy._runtime.in_house(house, demonstrations() if is_home else ())
    return placed


class Trip:
    """One instruction being followed."""

    def __init__(self, follower: Follower, view_encoder: ViewEncoder) -> None:
        self._follower, self._view_encoder = follower, view_encoder
        self._has_warned = False

    @property
    def plan(self) -> Plan | None:
        """A planner's present plan, from its first step on."""
        return self._follower.plan if isinstance(self._follower, PlanFollower) else None

    def step(
        self,
        viewpoint: str,
        candidates: Sequence[Candidate],
        *,
        captions: Sequence[str] | None = None,
        features: ArrayLike | None = None,
        pictures: ArrayLike | None = None,
    ) -> Decision:
        """Decide at `viewpoint`, given the viewpoints in reach and one description of the panorama.

        The robot may have gone to any of the last step's candidates. If it stayed, that step is decided anew.
        A planner needs no panorama, and plans again wherever the robot is and whichever ways are open.
        """
        here, offered = str(viewpoint), list(map(_with_text_id, candidates))
        _check_candidates(here, offered)
        self._has_warned = self._has_warned or any(_warn_of_degrees(each.heading) for each in offered)
        decision = self._follower.step(
            here, offered, lambda: self._view_encoder.views(captions, features, pictures)
        )
        given = {ours.viewpoint: theirs.viewpoint for ours, theirs in zip(offered, candidates, strict=True)}
        return replace(
            decision,
            viewpoint=None if decision.viewpoint is None else given[decision.viewpoint],
            probabilities={given[each]: share for each, share in decision.probabilities.items()},
        )


def _with_text_id(candidate: Candidate) -> Candidate:
    """As in files, 7 and "7" are the same id. A decision names each as the robot did."""
    if not isinstance(candidate, Candidate):
        raise InputError(f"each candidate must be a Candidate, not {candidate!r:.60}")
    is_text = isinstance(candidate.viewpoint, str)
    return candidate if is_text else replace(candidate, viewpoint=str(candidate.viewpoint))


def _warn_of_degrees(heading: float) -> bool:
    if is_large := abs(heading) > math.tau + 0.1:
        _log.warning(
            "A heading of %g is more than a full turn: headings are in radians, not degrees", heading
        )
    return is_large


def _check_instruction(instruction: str, heading: float) -> None:
    if not isinstance(instruction, str) or not split_words(instruction):
        raise InputError(f"the instruction must be text with at least one word, not {instruction!r:.60}")
    if not abs(heading) <= _MAX_MEASURE:
        raise InputError(f"the heading must be an angle in radians, not {heading}")
    _warn_of_degrees(heading)


def _check_candidates(viewpoint: str, candidates: Sequence[Candidate]) -> None:
    met = {viewpoint}
    for each in candidates:
        if each.viewpoint in met:
            cause = "is where the robot stands" if each.viewpoint == viewpoint else "is given twice"
            raise InputError(f"candidate {each.viewpoint!r} {cause}")
        if not (abs(each.heading) + each.distance <= _MAX_MEASURE and each.distance >= 0):
            raise InputError(f"{each}: needs a heading in radians and a distance of 0 metres or more")
        if not abs(each.elevation) <= math.pi / 2 + 1e-3:
            raise InputError(f"{each}: its elevation must be in radians, between -pi/2 and pi/2")
        met.add(each.viewpoint)
