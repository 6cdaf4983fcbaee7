"""Applies a user's choices to settings, and converts settings to and from their stored form.

Users and stored files see one nested table, in which an agent's keys stand beside the shared ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomli

from shared.errors import InputError, did_you_mean
from shared.reading import read_text
from shared.settings.schema import Settings, is_agent_key

_DEFAULTS = Settings()


class Choice(NamedTuple):
    key: str  # dotted, such as "training.rate"
    value: object
    origin: str  # the file or flag that it came from


def resolve(choices: Iterable[Choice], settings: Settings = _DEFAULTS) -> Settings:
    """Returns a copy with every choice applied. Of two choices for one key, the later wins.

    An agent's own keys are checked here only if `settings` is of that agent's subclass.
    """
    for choice in choices:
        settings = _apply(settings, choice)
    return settings


def changed(settings: Settings, values: Mapping[str, object]) -> Settings:
    """Returns a copy with new values for some dotted keys."""
    return resolve((Choice(key, value, "settings") for key, value in values.items()), settings)


def as_table(settings: Settings) -> dict[str, Any]:
    """Returns the nested table that is stored and printed."""
    table: dict[str, Any] = msgspec.to_builtins(settings)
    for key, value in table.pop("agent_settings").items():
        _put(table, key, value)
    table.setdefault("options", {})
    return table


def as_record(record: msgspec.Struct) -> dict[str, Any]:
    """Returns a struct that has a field `settings` as it is stored and printed, with that field nested."""
    fields: dict[str, Any] = msgspec.to_builtins(record)
    return fields | {"settings": as_table(msgspec.structs.asdict(record)["settings"])}


def flatten(settings: Settings) -> dict[str, object]:
    """Returns every setting by its dotted key."""
    return dict(dotted_items(as_table(settings)))


def unflatten(values: Mapping[str, object]) -> Settings:
    """Returns the settings that have these dotted keys. A bad value raises `msgspec.ValidationError`."""
    sections: dict[str, dict[str, object]] = defaultdict(dict)
    for key, value in values.items():
        section, _, name = ("agent_settings", "", key) if is_agent_key(key) else key.rpartition(".")
        sections[section][name] = value
    return msgspec.convert({**sections, **sections[""]}, Settings)


def dotted_items(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields each value of a nested table with its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from dotted_items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def choices_in_file(path: Path) -> list[Choice]:
    try:
        table = tomli.loads(read_text(path))
        return [Choice(key, value, str(path)) for key, value in dotted_items(table)]
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested far deeper than any setting") from None


def choice_in_flag(assignment: str) -> Choice:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as training.rate=0.001")
    return Choice(key.strip(), value.strip().strip("\"'"), f"--set {assignment}")


def _put(table: dict[str, Any], key: str, value: object) -> None:
    section, _, name = key.rpartition(".")
    (table.setdefault(section, {}) if section else table)[name] = value


def _apply(settings: Settings, choice: Choice) -> Settings:
    key, value, origin = choice
    table = msgspec.to_builtins(settings)
    if type(settings) is Settings and is_agent_key(key):
        table["agent_settings"][key] = value
    elif key in (known := flatten(settings)):
        _put(table, key, value)
    else:
        in_a_section = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
        advice = f"did you mean {in_a_section[0]!r}?" if in_a_section else did_you_mean(key, known)
        raise InputError(f"{origin}: there is no setting {key!r}; {advice}")
    try:
        return msgspec.convert(table, type(settings), strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at ")[0].replace("`", "")
        raise InputError(f"{origin}: {key} cannot be {value!r}: {cause[0].lower()}{cause[1:]}") from None
