"""Passes models between runs, robots and bundles.

The coordinator takes any tensors, so they are checked here.
"""

from pathlib import Path
from typing import NamedTuple

from coordinator.run import create_run, is_run, read_global, read_settings, read_status, read_weights
from edge_client.agents import agent_for, choose_settings
from edge_client.federation.store import is_client, read_client
from edge_client.methods import METHODS
from edge_client.runtime.bundle import Bundle, Origin
from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import InputError, did_you_mean, require_extra
from shared.settings.choices import flatten
from shared.settings.schema import FeatureSettings, Settings
from shared.weights import Weights

_INHERITED = ("preset", "features.", "model.", "options.view_width", "options.train_reader", "success_radius")
_ALONE = {"federation.rounds": 4, "training.rate": 1e-3, "training.final_rate_share": 0.0}


class StoredModel(NamedTuple):
    settings: Settings
    weights: Weights
    origin: Origin
    site: SiteSnapshot


def start_run(folder: Path, settings: Settings, source: Path | None = None) -> None:
    if settings.method not in METHODS:
        advice = did_you_mean(settings.method, METHODS)
        raise InputError(f"robots do not take part in the method {settings.method!r}; {advice}")
    create_run(folder, settings, first_weights(settings, source))


def first_weights(settings: Settings, source: Path | None = None) -> Weights:
    """Returns the weights to start from: new ones, or those of a safetensors file or a run."""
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


def training_defaults(source: Path | None) -> dict[str, object]:
    """Returns the settings that training alone starts from, with those that a run's weights depend on."""
    stored = flatten(read_settings(source)) if source and is_run(source) else {}
    inherited = {key: value for key, value in stored.items() if key.startswith(_INHERITED)}
    return {"preset": "planner"} | _ALONE | inherited


def starting_model(settings: Settings, source: Path | None) -> tuple[Weights, Origin] | None:
    """Returns the model of a run or a file of weights, for a site to train on from."""
    return (first_weights(settings, source), _run_origin(source)) if source else None


def base_bundle() -> Bundle:
    """Returns the planner's base model, which has no site."""
    settings = choose_settings([], "planner")
    agent = agent_for(settings)
    agent.fetch()
    graphs, files = agent.ready_made() or ({}, {})
    return Bundle(settings, graphs, files=files)


def export_model(source: Path, out: Path, int8: bool = False, encoder: str | None = None) -> Bundle:
    """Exports a run's global model or a robot's own.

    `encoder` names the image encoder to put in the bundle.
    """
    model = read_model(source)
    require_extra("train", "torch", "onnx")
    from edge_client.export.bundling import export_bundle

    agent_for(model.settings).fetch()
    image_encoder = _encoder_graph(encoder, model.settings.features) if encoder else None
    return export_bundle(model.settings, model.weights, out, int8, image_encoder, model.origin, model.site)


def read_model(source: Path) -> StoredModel:
    if is_run(source):
        return StoredModel(read_settings(source), read_global(source), _run_origin(source), SiteSnapshot())
    if is_client(source):
        client = read_client(source)
        origin = Origin(client.run, client.round, ", ".join(client.private.scans))
        return StoredModel(client.settings, client.private.weights, origin, client.private.site)
    cause = "holds no model" if source.exists() else "does not exist"
    raise InputError(f"{source}: {cause}; give a run, or a robot's state folder after its first turn")


def _run_origin(source: Path) -> Origin:
    status = read_status(source) if is_run(source) else None
    return Origin(status.run, status.round) if status else Origin()


def _encoder_graph(encoder: str, features: FeatureSettings) -> bytes:
    if features.kind != "image":
        raise InputError(f"--encoder: this model takes no image features (it uses {features.kind!r})")
    from edge_client.vision.export import encoder_graph

    return encoder_graph(encoder, features)
