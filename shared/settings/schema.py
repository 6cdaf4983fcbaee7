"""The settings of a run that the coordinator, the training loop and the methods read.

Each agent declares its own settings in a subclass of `Settings`, in its `config.py`. Outside the agent, those
travel in `Settings.agent_settings`. Robots take settings from the network, so each setting has bounds, and
none is a path or an address.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

Share = Annotated[float, Meta(ge=0, le=1)]
Dropout = Annotated[float, Meta(ge=0, le=0.95)]
Rate = Annotated[float, Meta(ge=0, le=1e6)]
Width = Annotated[int, Meta(ge=2, le=2048)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Steps = Annotated[int, Meta(ge=0, le=1000)]
Name = Annotated[str, Meta(max_length=200)]
Clip = Annotated[float, Meta(ge=1e-9, le=1000)]
Multiplier = Annotated[float, Meta(ge=0, le=1000)]
Senders = Annotated[int, Meta(ge=3, le=1_000_000)]  # Two robots could each work out the other's update.
PublicKey = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Bits = Literal[4, 5, 6, 8, 16, 32]
AgentSettings = Annotated[dict[Name, bool | int | float], Meta(max_length=100)]


class FeatureSettings(Struct, frozen=True, kw_only=True):
    """What the agent sees in each of the 36 views."""

    kind: Literal["captions", "image", "none"] = "captions"
    width: Annotated[int, Meta(ge=1, le=8192)] = 256
    encoder: Name = ""  # fingerprint of the image encoder; empty where it is not known


class TrainingSettings(Struct, frozen=True, kw_only=True):
    """How a robot trains in one turn."""

    epochs: Annotated[int, Meta(ge=1, le=1000)] = 1
    batch: Annotated[int, Meta(ge=1, le=1024)] = 32
    optimizer: Literal["adam", "rmsprop"] = "adam"
    rate: Rate = 3e-3
    final_rate_share: Share = 0.3
    central_rate_share: Rate = 0.3  # the `central` method's share of the rate
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.5  # Adam's first decay
    max_gradient_norm: Rate = 40.0
    dropout: Dropout = 0.1


class PersonalSettings(Struct, frozen=True, kw_only=True):
    """How pFedNavi selects a robot's personal layers and fuses them with the global model."""

    budget: Steps = 3
    threshold: Share = 0.55
    warmup_share: Share = 0.5
    warmup_rounds: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None  # in place of the share
    plain_share: Share = 0.5
    folds: Annotated[int, Meta(ge=2, le=100)] = 10
    batch: Annotated[int, Meta(ge=1, le=1024)] = 32
    select_steps: Steps = 2
    select_rate: Rate = 4.0
    fuse_steps: Steps = 1
    fuse_rate: Rate = 0.1


class FederationSettings(Struct, frozen=True, kw_only=True):
    """The rounds, the aggregation, and how models and updates are encoded."""

    rounds: Count = 50  # in a continuous run, the length of its schedule
    continuous: bool = False
    schedule_start: Annotated[int, Meta(ge=0, le=2**53)] = 0  # the rounds before the schedule starts
    per_round: Count = 12
    min_clients: Count = 1  # robots that must be present before a round opens
    quorum: Share = 0.5  # share of the cohort that must deliver by the deadline
    deadline_seconds: Annotated[float, Meta(gt=0, le=1e7)] = 600.0
    decay_rounds: Count | None = None  # the rounds over which both rates fall, in place of `rounds`
    decay_turns: Count | None = None  # the median robot's turns over which the server's rate falls
    aggregation: Name = "clipped-mean"
    server_rate: Rate = 0.9
    final_server_share: Share = 0.3
    server_momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.85
    limit_momentum: bool = True  # by how far the updates agree
    upload_bits: Bits = 4
    download_bits: Bits = 8
    compress: bool = False
    max_episodes: Count = 10_000  # a larger claimed episode count weighs this much
    max_delta_rms: Rate = 0.1  # a layer's delta is scaled down to this root mean square


class PrivacySettings(Struct, frozen=True, kw_only=True):
    """Secure aggregation, which a run has if it has key holders, and the noise that they add."""

    keyholders: Annotated[tuple[PublicKey, ...], Meta(max_length=8)] = ()
    min_senders: Senders = 3  # a layer that fewer robots send stays as it is
    clip_rms: Clip = 0.005  # a whole delta is scaled down to this root mean square
    noise: Multiplier = 0.0  # for differential privacy: standard deviation over the clipped norm
    word_clip: Clip = 0.015  # the norm of one word's row in a delta, at most
    word_noise: Multiplier = 1.5  # standard deviation on the words' rows, over `word_clip`


class Settings(Struct, frozen=True, kw_only=True):
    preset: Name = "edge"
    method: Name = "pfednavi"
    agent: Name = "envdrop"
    seed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    success_radius: Annotated[float, Meta(gt=0, le=1000)] = 3.0  # metres from the goal
    features: FeatureSettings = field(default_factory=FeatureSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    personal: PersonalSettings = field(default_factory=PersonalSettings)
    federation: FederationSettings = field(default_factory=FederationSettings)
    privacy: PrivacySettings = field(default_factory=PrivacySettings)
    agent_settings: AgentSettings = {}  # by dotted key; the agent checks them, and fills in any that it lacks

    def __post_init__(self) -> None:
        for key in self.agent_settings:
            if not is_agent_key(key):
                raise ValueError(f"{key!r} cannot be the name of an agent's setting")

    def __hash__(self) -> int:
        parts = (frozenset(part.items()) if isinstance(part, dict) else part for part in astuple(self))
        return hash(tuple(parts))


def is_agent_key(key: str) -> bool:
    """Returns whether an agent may declare this dotted key.

    An agent may have sections of its own, such as `model`, and may add keys to `training` and `personal`.
    """
    section, _, name = key.partition(".")
    if not (section.isidentifier() and name.isidentifier()):
        return False
    extended = {"training": TrainingSettings, "personal": PersonalSettings}.get(section)
    return name not in extended.__struct_fields__ if extended else section not in Settings.__struct_fields__
