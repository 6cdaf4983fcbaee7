"""An exported policy: give it an instruction, then ask for a plan, or at each viewpoint where to go."""

import copy
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from edge_client.agents import agent_for
from edge_client.agents.interface import Follower, MapRuntime, Runtime
from edge_client.runtime.answers import Decision, Plan
from edge_client.runtime.bundle import IMAGE, Bundle, read_bundle
from edge_client.runtime.planning import Blocked, PlanFollower, Planning
from edge_client.runtime.sites import open_site
from edge_client.runtime.view_encoder import ViewEncoder
from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate
from shared.navigation.words import split_words
from shared.site.demonstrations import MAX_INSTRUCTION_LENGTH
from shared.site.model import Site

__all__ = ["Candidate", "Decision", "Plan", "Policy", "Trip"]

_MAX_MEASURE = 1e6  # radians or metres
_NO_PLANNER = "this bundle chooses a step at a time and takes no map; `edgenavi train` makes a planner's"

_log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]


class Policy:
    """A loaded bundle. Any number of trips and threads may share one.

    A planner follows its site's folder, so a new name, a closed lane or a demonstration counts at the next
    call. That folder is `site`, or else the one that the bundle was made from. If that is not there, the
    planner uses the site that the bundle holds. `scan` chooses among several sites, and `features` is the
    site's feature file.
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
        self.view_encoder = ViewEncoder(loaded.settings.features, loaded.graphs.get(IMAGE))
        self._runtime: Runtime
        if isinstance(runtime := agent.runtime(loaded.graphs, loaded.files), MapRuntime):
            data, file = (None if path is None else Path(path) for path in (site, features))
            self._runtime = Planning(
                open_site(runtime, self.settings.features, loaded.site, data, scan, file)
            )
        elif site is None:
            self._runtime = runtime
        else:
            raise InputError(_NO_PLANNER)

    @property
    def is_planner(self) -> bool:
        return isinstance(self._runtime, Planning)

    @property
    def site(self) -> Site:
        """A planner's site as it is now. It is the same object for as long as it is unchanged."""
        return self._planning().current_site().site

    @property
    def graph(self) -> Graph:
        """A planner's waypoints and open lanes, as they are now."""
        return self._planning().current().graph

    def frozen(self) -> "Policy":
        """Returns a planner that keeps the site as it is now, whatever becomes of its files."""
        planned, frozen = self._planning().current_site(), copy.copy(self)
        frozen._runtime = Planning(lambda: planned)
        return frozen

    def plan(self, instruction: str, start: str, heading: float = 0.0, blocked: Blocked = ()) -> Plan:
        """Returns a whole route. `blocked` holds waypoints to keep out of, and lanes as (from, to) pairs."""
        planning = self._planning()
        _check_instruction(instruction, heading)
        return planning.plan(instruction, start, heading, blocked)

    def reroute(self, stops: Sequence[str], start: str, heading: float = 0.0, blocked: Blocked = ()) -> Plan:
        """Returns the shortest route through the stops that remain of a plan."""
        return self._planning().reroute(stops, start, heading, blocked)

    def start(self, instruction: str, heading: float = 0.0, *, drive_unsure: bool = False) -> "Trip":
        """Begins a trip.

        `heading` is where the robot faces as it hears the instruction: radians clockwise from +y. A planner's
        trip does not move on an unsure plan, unless `drive_unsure` is given.
        """
        _check_instruction(instruction, heading)
        if isinstance(self._runtime, Planning):
            return Trip(self._runtime.start(instruction, heading, drive_unsure), self.view_encoder)
        return Trip(self._runtime.start(instruction, heading), self.view_encoder)

    def _planning(self) -> Planning:
        if not isinstance(self._runtime, Planning):
            raise InputError(_NO_PLANNER)
        return self._runtime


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
        """Decides at `viewpoint`, given the viewpoints in reach and one description of the panorama.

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
    """Returns the candidate with its id as text, since 7 and "7" are the same id, as in files."""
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
    if isinstance(instruction, str) and len(instruction) > MAX_INSTRUCTION_LENGTH:
        raise InputError(f"the instruction is longer than the limit of {MAX_INSTRUCTION_LENGTH:,} characters")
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
