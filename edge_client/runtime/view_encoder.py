"""Turns what a robot sees at a viewpoint into the features of its 36 views."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edge_client.runtime.sessions import open_session
from shared.errors import InputError
from shared.navigation.views import VIEWS
from shared.settings.schema import FeatureSettings
from shared.site.waypoints import MAX_CAPTIONS
from shared.weights import Floats
from sim_bridges.features.captions import caption_views

_PICTURES_AT_ONCE = 6  # bounds the encoder's working memory


class ViewEncoder:
    def __init__(self, settings: FeatureSettings, encoder: bytes | None) -> None:
        self._settings, self._encoder = settings, encoder
        self.has_encoder = encoder is not None

    def views(
        self, captions: Sequence[str] | None, features: ArrayLike | None, pictures: ArrayLike | None
    ) -> Floats:
        """Returns [36, width] features from whichever of the three is given."""
        if (captions is not None) + (features is not None) + (pictures is not None) > 1:
            raise InputError("give only one of captions, features and pictures")
        if self._settings.kind == "none":
            return np.zeros((VIEWS, self._settings.width), np.float32)
        if features is not None:
            return self._checked(features)
        if captions is not None:
            return self._read(captions)
        if pictures is not None:
            return self.encode(pictures)
        raise self._wants("and was given nothing")

    def encode(self, pictures: ArrayLike) -> Floats:
        """Returns [36, width] features of [36, height, width, 3] RGB bytes. An alpha channel is dropped."""
        if not self.has_encoder:
            advice = ": its bundle has no image encoder; export it with --encoder"
            raise self._wants("not pictures" + advice * (self._settings.kind == "image"))
        expected = f"pictures must be uint8 of shape [{VIEWS}, height, width, 3]"
        try:
            pixels = np.asarray(pictures)
        except ValueError:
            raise InputError(f"{expected}, all of one size") from None
        shaped = pixels.ndim == 4 and len(pixels) == VIEWS and pixels.shape[3] in (3, 4) and pixels.size > 0
        if pixels.dtype != np.uint8 or not shaped:
            raise InputError(f"{expected}, not {pixels.dtype} of shape {list(pixels.shape)}")
        batches = np.split(pixels[..., :3], VIEWS // _PICTURES_AT_ONCE)
        feeds = ({"pictures": np.ascontiguousarray(batch)} for batch in batches)
        return np.concatenate([self._session.run(["features"], feed)[0] for feed in feeds])

    @cached_property
    def _session(self) -> Any:
        return open_session(self._encoder or b"", threads=0)

    def _read(self, captions: Sequence[str]) -> Floats:
        if self._settings.kind != "captions":
            raise self._wants("not captions")
        if isinstance(captions, str) or not all(isinstance(caption, str) for caption in captions):
            raise InputError("captions must be a list of strings, evenly spaced in heading from 0")
        if not 0 < len(captions) <= MAX_CAPTIONS:
            raise InputError(f"a viewpoint has 1 to {MAX_CAPTIONS} captions, not {len(captions):,}")
        return caption_views(captions, self._settings.width)

    def _checked(self, features: ArrayLike) -> Floats:
        expected = [VIEWS, self._settings.width]
        try:
            views = np.asarray(features, np.float32)
        except (TypeError, ValueError):
            raise InputError(f"features must be numbers of shape {expected}") from None
        if list(views.shape) != expected:
            raise InputError(f"features must have the shape {expected}, not {list(views.shape)}")
        return views

    def _wants(self, instead: str) -> InputError:
        image = f"{self._settings.width}-wide image features" + " or pictures" * self.has_encoder
        wanted = {"captions": "captions", "image": image, "none": "no views"}[self._settings.kind]
        return InputError(f"this policy takes {wanted}, {instead}")
