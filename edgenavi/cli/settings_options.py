"""The flags that choose a run's settings, declared once for all commands that take them."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from shared.settings.schema import Settings


@dataclass(frozen=True)
class SettingsFlags:
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Settings to start from: planner, edge or paper.")
    ] = None
    method: Annotated[str | None, Option(metavar="NAME", help="How to learn (default: pfednavi).")] = None
    features: Annotated[
        str | None, Option(metavar="captions|none|FILE", help="What the agent sees (default: captions).")
    ] = None
    rounds: Annotated[int | None, Option(metavar="N", help="Rounds in the run.")] = None
    per_round: Annotated[int | None, Option(metavar="N", help="Robots that train in each round.")] = None
    min_clients: Annotated[
        int | None, Option(metavar="N", help="Robots to wait for before a round opens.")
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seed of all randomness (default: 0).")] = None
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, laid over the preset.")] = None
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")
    ] = None

    @property
    def feature_file(self) -> Path | None:
        return None if self.features in (None, "captions", "none") else Path(str(self.features))

    def settings(
        self, default_preset: str = "edge", defaults: Mapping[str, object] | None = None
    ) -> "Settings":
        """Returns the preset, overridden in turn by `defaults`, the file, the named flags and `--set`."""
        import msgspec

        from edge_client.agents import choose_settings
        from shared.settings.choices import Choice, choice_in_flag, choices_in_file
        from sim_bridges.features.source import describe_features

        choices = choices_in_file(self.config) if self.config else []
        if self.features is not None:
            described = msgspec.structs.asdict(describe_features(self.features))
            if described["kind"] == "captions":
                del described["width"]  # any width will do, so the file's choice stands
            choices += [Choice(f"features.{key}", value, "--features") for key, value in described.items()]
        named = [
            Choice("preset", self.preset, "--preset"),
            Choice("method", self.method, "--method"),
            Choice("federation.rounds", self.rounds, "--rounds"),
            Choice("federation.per_round", self.per_round, "--per-round"),
            Choice("federation.min_clients", self.min_clients, "--min-clients"),
            Choice("seed", self.seed, "--seed"),
        ]
        choices += [flag for flag in named if flag.value is not None]
        choices += map(choice_in_flag, self.assignments or [])
        default_preset = str((defaults or {}).get("preset", default_preset))
        return choose_settings(choices, default_preset, defaults)


def with_settings_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's parameter `flags` with one option for each field of `SettingsFlags`."""
    own, shared = inspect.signature(command).parameters, inspect.signature(SettingsFlags).parameters

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = SettingsFlags(**{name: arguments.pop(name) for name in shared})
        command(flags=flags, **arguments)

    spread = [each for name in own for each in (shared.values() if name == "flags" else [own[name]])]
    wrapper.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in spread}
    return wrapper
