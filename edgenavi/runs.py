"""Starts a run of the navigation model. The coordinator takes any tensors, so they are checked here."""

from pathlib import Path

from coordinator.run import create_run, is_run, read_global, read_settings, read_status, read_weights
from edge_client.agents import agent_for
from edge_client.federation.store import is_client, read_client
from edge_client.methods import METHODS
from edge_client.runtime.bundle import Bundle, Origin
from shared.errors import InputError, did_you_mean, require_extra
from shared.settings.choices import flatten
from shared.settings.schema import FeatureSettings, Settings
from shared.weights import Weights

_INHERITED = ("preset", "features.", "model.", "options.view_width", "success_radius")


def start_run(folder: Path, settings: Settings, source: Path | None = None) -> None:
    if settings.method not in METHODS:
        advice = did_you_mean(settings.method, METHODS)
        raise InputError(f"robots do not take part in the method {settings.method!r}; {advice}")
    create_run(folder, settings, first_weights(settings, source))


def first_weights(settings: Settings, source: Path | None = None) -> Weights:
    """`source` is a safetensors file, or a run whose model to start from."""
    agent = agent_for(settings)
    if source is None:
        return agent.initial_weights()
    weights, wanted = read_weights(source), agent.tensor_shapes()
    advice = "give the settings that these weights were trained with"
    for name in sorted({*weights, *wanted}):
        if name not in wanted:
            raise InputError(f"{source}: holds {name!r}, which this model does not have; {advice}")
        if name not in weights:
            raise InputError(f"{source}: lacks {name}; {advice}")
        if weights[name].shape != wanted[name]:
            raise InputError(
                f"{source}: {name} has shape {weights[name].shape}, not {wanted[name]}; {advice}"
            )
    if is_run(source) and (features := read_settings(source).features) != settings.features:
        raise InputError(f"{source}: was trained on other features ({features.kind}); {advice}")
    return weights


def inherited_choices(source: Path) -> dict[str, object]:
    """The settings of a run that its weights depend on. A file of weights says nothing of them."""
    stored = flatten(read_settings(source)) if is_run(source) else {}
    return {key: value for key, value in stored.items() if key.startswith(_INHERITED)}


def run_origin(source: Path | None) -> tuple[str, int]:
    """The id and the closed rounds of a run."""
    status = read_status(source) if source and is_run(source) else None
    return (status.run, status.round) if status else ("", 0)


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
