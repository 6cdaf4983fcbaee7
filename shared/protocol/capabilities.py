"""What a run asks of robots and of its readers, beyond version 1. A new setting is entered here.

Version 1 ignores settings that it does not know, so it would take part wrongly. A run that needs a capability
therefore speaks protocol 2, which version 1 refuses, and draws only robots that list all that it needs.
"""

from collections.abc import Callable, Iterable

from shared.settings.choices import changed
from shared.settings.schema import Settings

NEWEST_VERSION = 2
_FIRST = Settings()

_IS_NEEDED: dict[str, Callable[[Settings], bool]] = {
    "bits:5": lambda run: 5 in (run.federation.upload_bits, run.federation.download_bits),
    "bits:6": lambda run: 6 in (run.federation.upload_bits, run.federation.download_bits),
    "compress": lambda run: run.federation.compress,
    "continuous": lambda run: run.federation.continuous or run.federation.schedule_start > 0,
    "dp": lambda run: run.privacy.noise > 0,
    "schedules": lambda run: (run.personal.warmup_rounds, run.federation.decay_rounds) != (None, None),
    "secure": lambda run: run.privacy != _FIRST.privacy,
}


def needs_of(settings: Settings) -> tuple[str, ...]:
    agent = [f"agent:{settings.agent}"] if settings.agent != _FIRST.agent else []
    return (*agent, *(name for name, is_needed in _IS_NEEDED.items() if is_needed(settings)))


def capabilities_with(agents: Iterable[str]) -> tuple[str, ...]:
    """Those of a robot of this release that can train these agents."""
    return (*(f"agent:{agent}" for agent in sorted(agents)), *_IS_NEEDED)


def protocol_of(settings: Settings) -> int:
    return 2 if needs_of(settings) else 1


def format_of(settings: Settings) -> int:
    """The version of a stored run: the oldest whose readers understand all its settings."""
    return 2 if needs_of(settings) or _asking_nothing(settings) != _asking_nothing(_FIRST) else 1


def state_format_of(settings: Settings) -> int:
    """The version of a robot's state. The coordinator's rule means nothing to it."""
    return format_of(changed(settings, {"federation.aggregation": _FIRST.federation.aggregation}))


def _asking_nothing(settings: Settings) -> tuple[object, ...]:
    """The settings that version 1 does not have, but that ask nothing of robots."""
    return settings.federation.aggregation, settings.federation.decay_turns, settings.success_radius
