import numpy as np
import pytest

from edge_client.federation.upload import build_upload
from edge_client.turn import PersonalState
from shared.protocol.codec import decode


def random_weights(seed, scale=1.0):
    random = np.random.default_rng(seed)
    return {name: random.normal(0, scale, 300).astype(np.float32) for name in ("a.w", "a.b", "b.w", "c.w")}


GLOBAL, TRAINED, RESIDUAL = random_weights(0), random_weights(1), random_weights(2, 0.1)


def test_personal_and_pinned_layers_are_left_out_even_if_the_learner_ignores_the_pin():
    private = PersonalState(TRAINED, fusion=random_weights(3), moments=random_weights(4), personal=("a",))
    upload = build_upload(private, GLOBAL, RESIDUAL, {"c"}, 32)
    ((name, delta),) = decode(upload.payload).items()
    assert name == "b.w" and np.array_equal(delta, TRAINED["b.w"] - GLOBAL["b.w"] + RESIDUAL["b.w"])


@pytest.mark.parametrize("outcome", ["residual_if_included", "residual_otherwise"])
def test_a_layer_that_becomes_shared_sends_no_residual_from_when_it_was_personal(outcome):
    payloads = set()
    for seed in (5, 6):
        past = {name: tensor for name, tensor in random_weights(seed).items() if name.startswith("a.")}
        first = build_upload(PersonalState(TRAINED | past, personal=("a",)), GLOBAL, RESIDUAL | past, (), 4)
        payloads.add(build_upload(PersonalState(TRAINED), GLOBAL, getattr(first, outcome), (), 4).payload)
    assert len(payloads) == 1 and "a.w" in decode(payloads.pop())


def test_the_carried_error_keeps_many_uploads_as_close_as_one():
    residual, total, delta = {}, 0, TRAINED["b.w"] - GLOBAL["b.w"]
    for _ in range(50):
        upload = build_upload(PersonalState(TRAINED), GLOBAL, residual, (), 4)
        residual, total = upload.residual_if_included, total + decode(upload.payload)["b.w"]
    assert np.abs(total - 50 * delta).max() < np.abs(delta).max() / 7


def test_the_arguments_are_not_changed():
    build_upload(PersonalState(TRAINED), GLOBAL, RESIDUAL, (), 4)
    for used, fresh in (
        (GLOBAL, random_weights(0)),
        (TRAINED, random_weights(1)),
        (RESIDUAL, random_weights(2, 0.1)),
    ):
        assert all(np.array_equal(used[name], fresh[name]) for name in fresh)
