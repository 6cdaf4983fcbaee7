"""The flags that choose a run's settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from shared.settings.schema import Settings

Preset = Annotated[str | None, Option(metavar="edge|paper", help="Settings to start from (default: edge).")]
Method = Annotated[str | None, Option(metavar="NAME", help="How to learn (default: pfednavi).")]
Features = Annotated[
    str | None, Option(metavar="captions|none|FILE", help="What the agent sees (default: captions).")
]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds in the run.")]
PerRound = Annotated[int | None, Option(metavar="N", help="Clients that train in each round.")]
MinClients = Annotated[int | None, Option(metavar="N", help="Clients to wait for before a round opens.")]
Seed = Annotated[int | None, Option(metavar="N", help="Seed of all randomness (default: 0).")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, laid over the preset.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")]


def settings_from_flags(
    *,
    preset: str | None = None,
    method: str | None = None,
    features: str | None = None,
    rounds: int | None = None,
    per_round: int | None = None,
    min_clients: int | None = None,
    seed: int | None = None,
    config: Path | None = None,
    assignments: list[str] | None = None,
) -> "Settings":
    """The preset, under the file, under the named flags, under `--set`."""
    import msgspec

    from shared.settings.choices import Choice, choice_in_flag, choices_in_file, resolve
    from sim_bridges.features.source import describe_features

    choices = choices_in_file(config) if config else []
    if features is not None:
        described = msgspec.structs.asdict(describe_features(features))
        if described["kind"] == "captions":
            del described["width"]  # any width will do, so the file's choice stands
        choices += [Choice(f"features.{key}", value, "--features") for key, value in described.items()]
    flags = [
        Choice("preset", preset, "--preset"),
        Choice("method", method, "--method"),
        Choice("federation.rounds", rounds, "--rounds"),
        Choice("federation.per_round", per_round, "--per-round"),
        Choice("federation.min_clients", min_clients, "--min-clients"),
        Choice("seed", seed, "--seed"),
    ]
    choices += [flag for flag in flags if flag.value is not None]
    return resolve([*choices, *map(choice_in_flag, assignments or [])])


def feature_file(features: str | None) -> Path | None:
    return None if features in (None, "captions", "none") else Path(str(features))
