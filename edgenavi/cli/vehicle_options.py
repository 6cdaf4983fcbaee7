"""The options with which `drive` and `console` name their vehicles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shared.errors import InputError

if TYPE_CHECKING:
    from edge_client.vehicles.master import Vehicle

Maps = Annotated[
    list[str] | None,
    Option("--map", metavar="FLOOR=ID", help="The vehicles' map id for a floor; may be repeated."),
]
Prefixes = Annotated[
    list[str] | None,
    Option("--prefix", metavar="[M/S=]TOPIC", help="What a vehicle's topics start with (default: uagv/v2)."),
]
Dialects = Annotated[
    list[str] | None,
    Option(
        "--dialect", metavar="[M/S=]NAME", help="standard (the default), schema-2.0, vda-5050-lib or isaac."
    ),
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long a vehicle may be silent.")]


def check_timeout(timeout: float) -> None:
    if not 1 <= timeout <= 86_400:
        raise InputError("--timeout takes 1 to 86400 seconds")


def parse_floors(options: Sequence[str] | None) -> dict[str, str]:
    floors = {}
    for option in options or ():
        floor, _, map_id = option.partition("=")
        if not floor or not map_id:
            raise InputError(f"--map {option[:80]!r} is not a floor and its map id, such as L2=upstairs")
        floors[floor] = map_id
    return floors


def parse_vehicles(
    names: Sequence[str], prefixes: Sequence[str] | None, dialects: Sequence[str] | None
) -> list["Vehicle"]:
    from edge_client.vehicles.dialects import dialect_named
    from edge_client.vehicles.master import Vehicle
    from edge_client.vehicles.messages import DEFAULT_PREFIX, VehicleId

    prefix_of, dialect_of = (
        _by_vehicle("--prefix", prefixes, names),
        _by_vehicle("--dialect", dialects, names),
    )
    return [
        Vehicle(
            VehicleId.parse(name, prefix_of.get(name, DEFAULT_PREFIX)),
            dialect_named(dialect_of[name]) if name in dialect_of else None,
        )
        for name in names
    ]


def _by_vehicle(flag: str, options: Sequence[str] | None, names: Sequence[str]) -> dict[str, str]:
    """Returns each vehicle's value. One that is given for a vehicle overrules one that is given for all."""
    for_all: dict[str, str] = {}
    for_one: dict[str, str] = {}
    for option in options or ():
        name, is_for_one, value = option.rpartition("=")
        if not is_for_one:
            for_all = dict.fromkeys(names, value)
        elif name in names:
            for_one[name] = value
        else:
            raise InputError(f"{flag} {option[:80]!r}: no --vehicle is called {name[:80]!r}")
    return for_all | for_one
