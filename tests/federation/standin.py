"""A small deterministic learner in numpy. Like the real one, its result depends on all that it keeps."""

import numpy as np

from edge_client.turn import PersonalState, Trained
from shared.seeds import stable_hash
from shared.settings.choices import changed
from shared.settings.schema import Settings
from shared.weights import layer_of

LAYERS = ("critic", "decoder_lstm", "projection")


def first_weights(width=40):
    random = np.random.default_rng(0)
    shapes = {"critic.weight": (3, 5), "decoder_lstm.bias": (7,), "decoder_lstm.weight": (width, width)}
    shapes["projection.weight"] = (20, 30)
    return {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}


def run_settings(seed=0, **federation):
    """What the tests count on is set here, so that tuning the defaults does not move it."""
    fixed = {"per_round": 12, "min_clients": 1, "quorum": 0.5, "deadline_seconds": 600, "max_delta_rms": 0.1}
    fixed |= {"server_rate": 0.5, "server_momentum": 0.5, "upload_bits": 4, "download_bits": 8}
    fixed |= {"aggregation": "mean"}
    choices = {f"federation.{key}": value for key, value in (fixed | federation).items()}
    return changed(Settings(), {"seed": seed} | choices)


class StandIn:
    """Pulls the model towards a target of its own, and keeps a different layer personal in most rounds."""

    def __init__(self, before_turn=None):
        self.before_turn = before_turn

    def take_turn(self, turn, private):
        if self.before_turn:
            self.before_turn(turn)
        choice = stable_hash(turn.client, turn.round) % (len(LAYERS) + 1)
        personal = {*LAYERS[choice : choice + 1], *turn.pinned} if private.turns else set(turn.pinned)
        weights, fusion, moments = {}, dict(private.fusion), {}
        for name, start in turn.global_weights.items():
            if layer_of(name) in personal:
                fusion[name] = fusion.get(name, np.ones_like(start)) * np.float32(0.7)
                own = private.weights.get(name, start)
                start = own + fusion[name] * (start - own)
            random = np.random.default_rng(stable_hash(turn.settings.seed, turn.client, name))
            target = random.random(start.shape, np.float32) - np.float32(0.5)
            moments[name] = private.moments.get(name, 0) * np.float32(0.5) + (target - start)
            weights[name] = start + np.float32(0.05) * moments[name]
        kept = PersonalState(
            weights, fusion, moments, {"critic": 0.25}, tuple(sorted(personal)), private.turns + 1
        )
        return Trained(kept, episodes=1 + stable_hash(turn.client) % 50, loss=1.0)
