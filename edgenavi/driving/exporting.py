"""Exports a run's global model, or a robot's own."""

from pathlib import Path

from coordinator.run import is_run, read_global, read_settings
from edge_client.federation.store import is_client, read_client
from edge_client.runtime.bundle import Bundle, Origin
from edgenavi.new_run import run_origin
from shared.errors import InputError, require_extra
from shared.settings.schema import FeatureSettings, Settings
from shared.weights import Weights


def export_model(source: Path, out: Path, int8: bool = False, encoder: str | None = None) -> Bundle:
    """`encoder` names the image encoder that made the model's features, to be put in the bundle."""
    settings, weights = read_model(source)
    require_extra("train", "torch", "onnx")
    from edge_client.export.bundling import export_bundle

    image_encoder = _encoder_graph(encoder, settings.features) if encoder else None
    return export_bundle(settings, weights, out, int8, image_encoder, _origin(source))


def read_model(source: Path) -> tuple[Settings, Weights]:
    if is_run(source):
        return read_settings(source), read_global(source)
    if is_client(source):
        client = read_client(source)
        return client.settings, client.private.weights
    cause = "holds no model" if source.exists() else "does not exist"
    raise InputError(f"{source}: {cause}; give a run, or a robot's state folder after its first turn")


def _origin(source: Path) -> Origin:
    if is_run(source):
        return Origin(*run_origin(source))
    client = read_client(source)
    return Origin(client.run, client.round, ", ".join(client.private.scans))


def _encoder_graph(encoder: str, features: FeatureSettings) -> bytes:
    if features.kind != "image":
        raise InputError(f"--encoder: this model takes no image features (it uses {features.kind!r})")
    from edge_client.vision.export import encoder_graph

    return encoder_graph(encoder, features)
