"""What the records of earlier releases mean, where they do not say so themselves.

Every stored record that has settings is read through this module: a run, a robot's state, a bundle's
manifest, a summary and a comparison. Records hold their settings in full, so a default may change freely. A
new setting needs an entry here, with the value that gives the behaviour from before it existed.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from shared.settings.choices import dotted_items, unflatten
from shared.settings.schema import Settings

# The value that a setting had in a record that lacks it.
IMPLIED_SETTINGS: Mapping[str, object] = {
    "agent": "envdrop",
    "success_radius": 3.0,
    "training.central_rate_share": 0.3,
    "personal.warmup_rounds": None,
    "federation.continuous": False,
    "federation.schedule_start": 0,
    "federation.decay_rounds": None,
    "federation.decay_turns": None,
    "federation.aggregation": "mean",
    "federation.compress": False,
    "federation.limit_momentum": False,
    "privacy.keyholders": (),
    "privacy.min_senders": 3,
    "privacy.clip_rms": 0.005,
    "privacy.noise": 0.0,
    "privacy.word_clip": 0.015,
    "privacy.word_noise": 1.5,
}

# EnvDrop's settings, which the planner's records also held although the planner never read them.
_UNREAD_BY_THE_PLANNER = (
    "model.max_steps",
    "model.action_width",
    "model.angle_gain",
    "model.odometry",
    "model.grounding",
    "training.feature_dropout",
    "training.teacher_weight",
    "training.student_weight",
    "training.student_slack",
    "training.a2c_weight",
    "training.discount",
    "training.entropy_weight",
    "personal.place_memory",
)

# Up to version 2, a planner's state held its site among its weights, as a private layer that could be pinned.
RENAMED_TENSORS = {"weights/site.site": "site/text", "weights/site.features": "site/features"}
RETIRED_LAYERS = frozenset({"site"})

_OBJECT = dict[str, Any]


def migrate_settings(table: Mapping[str, Any]) -> dict[str, object]:
    """Returns, by dotted key, what a stored table of settings means today."""
    stored = dict(dotted_items(table))
    # A continuous run has no one result to reproduce, and may diverge without this limit.
    mended = {"federation.limit_momentum": True} if stored.get("federation.continuous") else {}
    values = {**IMPLIED_SETTINGS, **mended, **stored}
    if values["agent"] == "planner":
        values.setdefault("options.train_reader", False)  # Its weights have no reader's layers.
        values.setdefault("options.last_epochs", 1)
    unread = _UNREAD_BY_THE_PLANNER if values["agent"] == "planner" else ()
    return {key: value for key, value in values.items() if key not in unread}


def migrate_record(text: str | bytes) -> bytes:
    """Returns the JSON of a stored record that has `settings`, ready to be decoded as today's struct."""
    record = msgspec.json.decode(text, type=_OBJECT)
    return msgspec.json.encode(record | {"settings": _settings_in(record)})


def migrate_state(text: str) -> bytes:
    """Returns the JSON header of a robot's stored state, ready to be decoded as today's struct."""
    header = msgspec.json.decode(text, type=_OBJECT)
    turn = msgspec.convert(header.get("record"), _OBJECT)
    turn["settings"] = settings = _settings_in(turn)
    if turn.get("last") is None:  # The last turn was any turn after the run's rounds.
        turn["last"] = msgspec.convert(turn.get("round"), int) > settings.federation.rounds
    if "terms_version" not in header:
        # These seals sign terms that a key holder now rejects. A robot that does not find its own key in
        # them takes the turn again if its round is still open.
        seals = msgspec.convert(turn.get("seals", []), list[_OBJECT])
        turn["seals"] = [seal | {"robot": ""} for seal in seals]
    return msgspec.json.encode(header | {"record": turn})


def _settings_in(record: Mapping[str, Any]) -> Settings:
    return unflatten(migrate_settings(msgspec.convert(record.get("settings"), _OBJECT)))


def migrate_rho(rho: float) -> float:
    """Returns the privacy that a robot has spent. Releases added 1e12 for each turn with too little noise."""
    return rho % 1e12
