"""What the console has changed: each tab's steps for Undo, and the edits that another program took back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from edgenavi.console.differences import Difference, Part, Parts, Values
from shared.errors import ConflictError, InputError
from shared.reading import MIB
from shared.site.model import Site
from shared.site.store import Change, Edited, SiteStore

MAX_STEPS = 500  # of all tabs together
MAX_BYTES = 256 * MIB

Way = Literal["undo", "redo"]


@dataclass(eq=False)
class _Step:
    tab: str
    way: Way  # that would take it back
    label: str
    change: Change
    difference: Difference
    is_import: bool  # It wrote more files than the site's parts, so it is taken back whole or not at all.


class History:
    """The console's changes to one site. Its caller holds a lock."""

    def __init__(self, store: SiteStore) -> None:
        self.revision = 0  # counts the changes of what `lost` gives that no file shows
        self._store = store
        self._steps: list[_Step] = []
        self._values: dict[Part, list[Any]] = {}  # that each edited part has had, the console's last

    def record(self, tab: str, label: str, edited: Edited, is_import: bool = False) -> None:
        if not edited.change.size:
            return
        if edited.before.waypoints:
            difference = Parts(edited.before).difference_to(Parts(edited.after))
        else:  # A site's first map is nobody's edit.
            difference, self._values = Difference({}, {}), {}
        self._steps = [step for step in self._steps if (step.tab, step.way) != (tab, "redo")]
        self._add(_Step(tab, "undo", label, edited.change, difference, is_import))

    def labels(self, tab: str) -> dict[Way, str]:
        """Returns what `undo` and `redo` would do in this tab."""
        return {step.way: step.label for step in self._steps if step.tab == tab}

    def take_back(self, tab: str, way: Way, edit: Callable[[Callable[[Site], Site]], Edited]) -> str:
        """Undoes or redoes the tab's last step, and returns its label. `edit` changes the stored site.

        Files that nobody has written since get their very bytes back. Otherwise only the step's own parts
        change. A step that would cost someone else's edit is refused and forgotten.
        """
        step = next((each for each in reversed(self._steps) if (each.tab, each.way) == (tab, way)), None)
        if step is None:
            raise InputError(f"this tab has nothing to {way}")
        difference = step.difference.inverse()
        try:
            change = self._revert(step, edit)
        except ConflictError:
            self._steps.remove(step)
            self.revision += 1
            raise InputError(
                f"“{step.label}” cannot be {way}ne, as that would take back a change made elsewhere since"
            ) from None
        self._steps.remove(step)
        self._add(
            _Step(tab, "redo" if way == "undo" else "undo", step.label, change, difference, step.is_import)
        )
        return step.label

    def lost(self, site: Site) -> Values:
        """Returns the console's last value of each part that another program has put back to an older one."""
        parts = Parts(site)
        return {
            part: last
            for part, (*older, last) in self._values.items()
            if (now := parts[part]) != last and now in older
        }

    def give_up(self, lost: Values) -> None:
        self._values = {part: values for part, values in self._values.items() if part not in lost}
        self.revision += 1

    def waypoints(self) -> set[str]:
        """Returns the ids that an edit may yet bring back."""
        parts = [*self._values, *(part for step in self._steps for part in step.difference.after)]
        return {part.id for part in parts if part.kind == "waypoint"}

    def _revert(self, step: _Step, edit: Callable[[Callable[[Site], Site]], Edited]) -> Change:
        def revert_parts(site: Site) -> Site:
            parts, (before, after) = Parts(site), step.difference
            if parts.misfits(before) or any(parts[p] not in (before[p], after[p]) for p in before):
                raise ConflictError
            return parts.with_values(before)

        try:
            if step.change.size:
                return self._store.revert(step.change)
        except ConflictError:
            if step.is_import:
                raise
        return edit(revert_parts).change

    def _add(self, step: _Step) -> None:
        self._steps = [*self._steps, step][-MAX_STEPS:]
        while len(self._steps) > 1 and sum(each.change.size for each in self._steps) > MAX_BYTES:
            del self._steps[0]
        for part, value in step.difference.after.items():
            self._values[part] = [*self._values.get(part, ()), step.difference.before[part], value][
                -MAX_STEPS:
            ]
