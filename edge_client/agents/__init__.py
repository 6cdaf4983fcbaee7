"""Finds agents and their presets by name. None of this imports torch.

Each folder here is an agent, whose `AGENT` is its subclass of `interface.Agent`. Another distribution can add
one as an entry point in the group `edgenavi.agents`; that is not a promised API.
"""

import logging
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from edge_client.agents.interface import Agent
from shared.errors import InputError, did_you_mean
from shared.settings.choices import Choice, changed, flatten, resolve, unflatten
from shared.settings.schema import Settings

DEFAULT_PRESET = "edge"

_log = logging.getLogger(__name__)


def installed_agents() -> list[str]:
    return list(dict(_locations()))


def agent_class(name: str) -> type[Agent[Any]]:
    for known, location in _locations():
        if known == name:
            found: type[Agent[Any]] = pkgutil.resolve_name(location)
            return found
    raise InputError(
        f"there is no agent {name!r} in this installation; {did_you_mean(name, installed_agents())}"
    )


def agent_for(settings: Settings) -> Agent[Any]:
    """Returns the run's agent. Refuses one that is not installed, and settings that it does not allow."""
    return agent_class(settings.agent)(settings)


def choose_settings(
    choices: Iterable[Choice] = (),
    default_preset: str = DEFAULT_PRESET,
    defaults: Mapping[str, object] | None = None,
) -> Settings:
    """Returns the chosen preset with a command's `defaults` and then every choice applied.

    The result has all of the agent's own settings. Those of `defaults` that the agent lacks are skipped.
    """
    choices = list(choices)
    settings = _chosen_preset({choice.key: choice for choice in choices}, default_preset)
    known = flatten(settings)
    usable = {key: value for key, value in (defaults or {}).items() if key in known and key != "preset"}
    settings = changed(settings, usable)
    for choice in choices:
        if choice.key in known or not (other := _defaults_with(choice.key)):
            settings = resolve([choice], settings)
        else:
            resolve([choice], other)  # A bad value is still an error.
            _log.warning("%s: %s has no effect on the agent %r", choice.origin, choice.key, settings.agent)
    return unflatten(flatten(settings))


def _chosen_preset(choices: Mapping[str, Choice], default_preset: str) -> Settings:
    """Returns a preset in its agent's settings type. An agent named alone brings its first preset."""
    agents: Iterable[str] = (name for name, _ in _locations())
    whose = ""
    if "agent" in choices:
        named = str(choices["agent"].value)
        agents, whose = [named], f" of the agent {named!r}"
        default_preset = next(iter(agent_class(named).presets))
    _, value, origin = choices.get("preset", Choice("preset", default_preset, "--preset"))
    preset, known = str(value), list[str]()
    for name in agents:
        agent = agent_class(name)
        if preset in agent.presets:
            return changed(agent.settings_type(preset=preset, agent=name), agent.presets[preset])
        known += agent.presets
    raise InputError(f"{origin}: there is no preset {preset!r}{whose}; {did_you_mean(preset, known)}")


def _defaults_with(key: str) -> Settings | None:
    """Returns the defaults of an installed agent that has this key. `options.*` are for their agent alone."""
    if key.startswith("options."):
        return None
    defaults = (agent_class(name).settings_type() for name in installed_agents())
    return next((each for each in defaults if key in flatten(each)), None)


def _locations() -> Iterator[tuple[str, str]]:
    """Yields each agent's name and import path. Ours come first, as searching the distributions is slow."""
    for module in pkgutil.iter_modules(__path__):
        if module.ispkg:
            yield module.name, f"{__name__}.{module.name}:AGENT"
    from importlib.metadata import entry_points

    for entry in entry_points(group="edgenavi.agents"):
        yield entry.name, entry.value
