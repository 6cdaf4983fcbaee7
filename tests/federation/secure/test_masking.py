"""The bounds that privacy and the integers' width rest on, and what masks and noise look like."""

import secrets
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from coordinator.run import read_settings
from edge_client.agents import agent_class, installed_agents
from edge_client.federation.upload import clipped_integers
from shared.privacy.terms import Layer, layer_mask, layer_noise, terms_of
from shared.settings.choices import changed
from shared.settings.schema import Settings
from shared.weights import WORD_LAYER
from tests.federation.secure.fleet import SHAPES, secure_settings


def terms_for(settings, shapes=SHAPES):
    return terms_of(settings, "", 1, "", shapes)


@given(
    scale=st.sampled_from([0, 1e-4, 0.01, 1, 1e11]),
    share_moved=st.sampled_from([0.002, 1]),
    cohort=st.sampled_from([3, 12, 100, 1000, 1_000_000]),
    noise=st.sampled_from([0, 0.5, 1000]),
    seed=st.integers(0, 100),
)
def test_the_integers_keep_both_clips_and_a_whole_cohort_cannot_wrap(scale, share_moved, cohort, noise, seed):
    settings = secure_settings({"noise": noise, "word_noise": 1}, per_round=cohort)
    random, terms = np.random.default_rng(seed), terms_for(settings)
    delta = {
        name: (random.normal(0, scale, shape) * (random.random(shape) < share_moved)).astype(np.float32)
        for name, shape in SHAPES.items()
    }
    integers = clipped_integers(delta, SHAPES, settings, terms).astype(np.float64)
    assert np.sqrt(np.mean(np.square(integers * terms.step))) <= settings.privacy.clip_rms
    rows = integers[-400:].reshape(SHAPES["word_embedding.table"]) * terms.step
    assert np.linalg.norm(rows, axis=1).max() <= settings.privacy.word_clip
    noise_reach = 8 * np.sqrt(2) * max(layer.sigma for layer in terms.layers)
    assert cohort * np.abs(integers).max() + noise_reach < 2 ** (terms.bits - 1)


def test_the_integers_are_16_bits_wide_until_that_would_be_too_coarse():
    changes = ({}, {"federation.per_round": 100}, {"federation.per_round": 1000}, {"privacy.noise": 100})
    assert [terms_for(changed(Settings(), each)).bits for each in changes] == [16, 16, 32, 32]


def test_masks_fill_the_integers_and_differ_by_seed_and_by_layer():
    terms, one, other = terms_for(Settings()), Layer("one", 100_000, 0), Layer("other", 100_000, 0)
    masks = [layer_mask(bytes([seed]) * 32, layer, terms) for seed, layer in ((0, one), (1, one), (0, other))]
    assert np.std(masks, axis=1) == pytest.approx(2**16 / np.sqrt(12), rel=0.01)
    assert np.corrcoef(masks) == pytest.approx(np.eye(3), abs=0.02)


def test_noise_is_gaussian_and_never_the_same():
    first, second = (layer_noise(Layer("any", 100_000, 300), terms_for(Settings())) for _ in range(2))
    assert np.quantile(first, [0.02275, 0.5, 0.84134]) == pytest.approx([-600, 0, 300], abs=25)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize("deviations", [-8, -6, 6, 8])
def test_noise_skips_no_integer_far_out_in_its_tails(monkeypatch, deviations):
    """A value that only one of two sums can give would tell them apart, whatever epsilon says."""
    terms, sigma = terms_for(changed(Settings(), {"privacy.noise": 100})), 10**8
    wanted = deviations * sigma + np.arange(100)
    draws = [int(np.sign(deviations) * ndtr(-abs(value) / sigma) * 2.0**128) for value in wanted]
    stream = b"".join(draw.to_bytes(16, "little", signed=True) for draw in draws)
    monkeypatch.setattr(secrets, "token_bytes", lambda count: stream[:count])
    np.testing.assert_array_equal(layer_noise(Layer("any", 100, sigma), terms), wanted)


def test_by_default_only_the_words_get_noise_and_every_agent_keeps_them_there():
    terms = terms_for(Settings())
    noisy = {layer.name: layer.sigma * terms.step for layer in terms.layers if layer.sigma}
    assert noisy == {WORD_LAYER: pytest.approx(1.5 * 0.015)}
    assert all(WORD_LAYER in agent_class(name).layers for name in installed_agents())


def test_terms_and_masks_stay_as_they_are_since_peers_of_one_protocol_must_agree_on_them(tmp_path):
    # A stored run's settings do not follow the defaults. If a new setting moves the digest, raise `PROTOCOL`.
    stored = read_settings(shutil.copytree(Path(__file__).parents[2] / "samples/run-v1", tmp_path / "run"))
    settings = changed(stored, {"privacy.keyholders": ["0" * 64], "privacy.noise": 1, "training.rate": 0.5})
    terms = terms_of(settings, "f" * 16, 1, "0" * 64, {"b.bias": (3,), "a.weight": (2, 2)})
    assert terms.digest().hex() == "c234af02b6745b60af629f9cfb0eeade17831fb6c5e260a7d69136e89a47a6eb"
    assert layer_mask(bytes(32), terms.layers[0], terms).tolist() == [-27148, 27215, -31250, 3901]
