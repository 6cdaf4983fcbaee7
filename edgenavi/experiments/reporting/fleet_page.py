"""The page of a run that has no summary: one of real robots, or an unfinished simulation."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal as size

from coordinator.records import RoundRecord
from coordinator.run import read_history, read_settings
from coordinator.status import Status, read_status
from edgenavi.experiments.reporting.concerns import concern_section
from edgenavi.experiments.reporting.markup import Element
from edgenavi.experiments.reporting.page import (
    counted,
    document,
    note,
    privacy_fact,
    section,
    settings_section,
    side_by_side,
    table,
)
from edgenavi.experiments.reporting.rounds import bytes_figure, participation_figure, seconds_figure
from shared.versions import installed_versions

_MOST_FAULTS = 100


def fleet_page(run: Path) -> bytes:
    settings, status, history = read_settings(run), read_status(run), read_history(run)
    state = f"{status.state} ({status.reason})" if status.reason else status.state
    lead = (
        f"A run of {settings.method}, {settings.preset} preset, model {status.model_sha256[:12]}: {state}. "
        "The coordinator sees no episodes, so it has only the scores that robots share."
    )
    facts = {
        "rounds closed": f"{status.round:,}" + (f" of {status.rounds:,}" if status.rounds else ""),
        "robots": f"{len(status.clients):,}",
        "updates included": f"{sum(client.included for client in status.clients):,}",
        "sent up": size(status.bytes_up),
        "sent down": size(status.bytes_down),
    } | privacy_fact(status.epsilon)
    if status.sr is not None:
        facts["success at home"] = f"{status.sr:.1f}%"
    sections = concern_section(history), _rounds(history), _robots(status, history), _faults(history)
    return document(
        run.resolve().name, lead, facts, *sections, settings_section(settings, installed_versions())
    )


def _rounds(history: Sequence[RoundRecord]) -> Element:
    if not history:
        return section("Rounds", note("No round has closed yet."))
    cost = side_by_side(bytes_figure(history), seconds_figure(history))
    return section("Rounds", participation_figure(history), cost)


def _robots(status: Status, history: Sequence[RoundRecord]) -> Element:
    if not status.clients:
        return section("Robots", note("No robot has joined yet."))
    tallies = [
        Counter(name for record in history for name in getattr(record, group))
        for group in ("cohort", "included", "refused", "missing")
    ]
    header = [
        "Robot",
        "Activity",
        "Drawn",
        "Included",
        "Refused",
        "Missing",
        "Up",
        "Down",
        "Note",
    ]
    rows = (
        [
            c.name,
            c.activity,
            *(f"{t[c.name]:,}" for t in tallies),
            size(c.bytes_up),
            size(c.bytes_down),
            c.reason,
        ]
        for c in status.clients
    )
    return section(
        "Robots",
        note("The rounds above in which each robot was drawn into the cohort, and how they ended for it."),
        table([header, *rows], words=(0, 1, 8)),
    )


def _faults(history: Sequence[RoundRecord]) -> Element | None:
    rows = [
        [str(record.round), name, outcome, reason]
        for record in reversed(history)
        for outcome, reasons in (("refused", record.refused), ("bounded", record.bounded))
        for name, reason in reasons.items()
    ]
    if not rows:
        return None
    shown = f" The latest {_MOST_FAULTS} are listed." if len(rows) > _MOST_FAULTS else ""
    return section(
        "Bad updates",
        note(f"{counted(len(rows), 'update')}. A bounded one was taken, but counted for less.{shown}"),
        table([["Round", "Robot", "Outcome", "Reason"], *rows[:_MOST_FAULTS]], words=range(4)),
    )
