"""Every setting of a run. The defaults are what version 1 does, and never change: presets do.

A stored run or a coordinator may be older than a setting, and then means its default. Any other value must be
entered in `shared.protocol.capabilities`. Robots take settings from the network, so each has bounds, and none
is a path or an address.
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
Senders = Annotated[int, Meta(ge=3, le=1_000_000)]  # Of two, each would learn the other's from the sum.
PublicKey = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Bits = Literal[4, 5, 6, 8, 16, 32]


class FeatureSettings(Struct, frozen=True, kw_only=True):
    """What the agent sees in each of the 36 views."""

    kind: Literal["captions", "image", "none"] = "captions"
    width: Annotated[int, Meta(ge=1, le=8192)] = 256
    encoder: Name = ""  # fingerprint of the image encoder; empty where it is not known


class ModelSettings(Struct, frozen=True, kw_only=True):
    vocabulary: Annotated[int, Meta(ge=1024, le=131_072)] = 2048
    max_words: Annotated[int, Meta(ge=1, le=2048)] = 160
    max_steps: Annotated[int, Meta(ge=1, le=1000)] = 20
    word_width: Width = 48
    word_scale: Rate = 0.3  # standard deviation of the first word embedding
    action_width: Width = 32
    hidden: Annotated[int, Meta(ge=2, le=2048, multiple_of=2)] = 96
    angle_gain: Annotated[float, Meta(gt=0, le=1024)] = 4.0
    odometry: bool = True
    grounding: bool = True


class TrainingSettings(Struct, frozen=True, kw_only=True):
    """A client's local training."""

    epochs: Annotated[int, Meta(ge=1, le=1000)] = 1
    batch: Annotated[int, Meta(ge=1, le=1024)] = 32
    optimizer: Literal["adam", "rmsprop"] = "adam"
    rate: Rate = 3e-3
    final_rate_share: Share = 0.3
    central_rate_share: Rate = 0.3  # no mean over a cohort smooths a lone learner's steps
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.5  # Adam's first decay
    max_gradient_norm: Rate = 40.0
    dropout: Dropout = 0.1
    feature_dropout: Dropout = 0.0
    teacher_weight: Rate = 1.0
    student_weight: Rate = 1.0
    student_slack: Steps = 0  # steps beyond the reference path's that student forcing takes
    a2c_weight: Rate = 0.0
    discount: Share = 0.9
    entropy_weight: Rate = 0.01


class PersonalSettings(Struct, frozen=True, kw_only=True):
    """What is a robot's own: pFedNavi's layer selection and fusion, and under any method its place memory."""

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
    place_memory: Annotated[int, Meta(ge=0, le=2**22)] = 32_768  # slots for each house


class FederationSettings(Struct, frozen=True, kw_only=True):
    """Rounds, aggregation and what goes over the wire."""

    rounds: Count = 50  # of a continuous run: how long its schedule is
    continuous: bool = False
    schedule_start: Annotated[int, Meta(ge=0, le=2**53)] = 0  # rounds before it; a continuous run moves this
    per_round: Count = 12
    min_clients: Count = 1  # clients that must be present before a round opens
    quorum: Share = 0.5  # share of the cohort that must deliver by the deadline
    deadline_seconds: Annotated[float, Meta(gt=0, le=1e7)] = 600.0
    decay_rounds: Count | None = None  # over which both rates fall, in place of `rounds`
    decay_turns: Count | None = None  # of the median robot, over which the server's rate also falls
    aggregation: Name = "mean"
    server_rate: Rate = 0.9
    final_server_share: Share = 0.3
    server_momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.85
    upload_bits: Bits = 4
    download_bits: Bits = 8
    compress: bool = False
    max_episodes: Count = 10_000  # a larger claimed episode count weighs this much
    max_delta_rms: Rate = 0.1  # a layer's delta is scaled down to this root mean square


class PrivacySettings(Struct, frozen=True, kw_only=True):
    """Secure aggregation, which a run has if it has key holders, and the noise that they add."""

    keyholders: Annotated[tuple[PublicKey, ...], Meta(max_length=8)] = ()
    min_senders: Senders = 3  # of a layer, or it stays as it is
    clip_rms: Clip = 0.005  # a whole delta is scaled down to this root mean square
    noise: Multiplier = 0.0  # for differential privacy: standard deviation over the clipped norm
    word_clip: Clip = 0.015  # the norm of one word's row in a delta, at most
    word_noise: Multiplier = 1.5  # standard deviation on the words' rows, over `word_clip`


class Settings(Struct, frozen=True, kw_only=True):
    preset: Name = "edge"
    method: Name = "pfednavi"
    agent: Name = "envdrop"
    options: dict[Name, bool | int | float] = {}  # the agent's own settings, which it bounds itself
    seed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    success_radius: Annotated[float, Meta(gt=0, le=1000)] = 3.0  # metres; for scores, and a planner's aim
    features: FeatureSettings = field(default_factory=FeatureSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    personal: PersonalSettings = field(default_factory=PersonalSettings)
    federation: FederationSettings = field(default_factory=FederationSettings)
    privacy: PrivacySettings = field(default_factory=PrivacySettings)

    def __hash__(self) -> int:
        return hash(
            tuple(frozenset(part.items()) if isinstance(part, dict) else part for part in astuple(self))
        )
