"""Exports the image encoder that made a model's features, after checking that it is that encoder."""

import logging

from shared.errors import InputError, require_extra
from shared.settings.schema import FeatureSettings

_log = logging.getLogger(__name__)


def encoder_graph(name: str, features: FeatureSettings) -> bytes:
    """Returns an ONNX graph from `pictures`, [N, height, width, 3] RGB bytes, to `features`, [N, width]."""
    require_extra("images", "torch", "onnx", "PIL", "transformers")
    from edge_client.vision.encoder import Encoder, size_in
    from edge_client.vision.tracing import trace_encoder

    encoder = Encoder(name, size_in(features.encoder))
    if features.encoder and features.encoder != encoder.fingerprint:
        raise InputError(
            f"--encoder {name}: has the fingerprint {encoder.fingerprint}, and this model was trained on "
            f"features from {features.encoder}; name the encoder that `features extract` was given"
        )
    if encoder.width != features.width:
        raise InputError(
            f"--encoder {name}: its features are {encoder.width} wide, and this model takes {features.width}"
        )
    if not features.encoder:
        _log.warning(
            "This model's feature file does not say which encoder made it, so %s cannot be checked. "
            "With other weights or preprocessing than that one's, the policy will misread what it sees.",
            name,
        )
    return trace_encoder(encoder)
