import tracemalloc

import numpy as np
import pytest
from scipy.stats import trim_mean

from coordinator.aggregation.rule import Update, find_rule
from coordinator.aggregation.rules import trimmed_mean
from coordinator.aggregation.rules.clipped_mean import capped_weights
from shared.protocol.codec import Encoded, encode
from shared.settings.schema import FederationSettings
from tests.coordinator.test_aggregation import lists, tensors

UNBOUNDED = FederationSettings(max_delta_rms=1e6)
ROBUST = ["clipped-mean", "trimmed-mean"]


def updates(deltas, episodes=()):
    claims = dict(episodes)
    return [Update(str(n), claims.get(n, 100), Encoded(encode(each, 32))) for n, each in enumerate(deltas)]


def aggregate(rule, deltas, episodes=(), settings=UNBOUNDED):
    return find_rule(rule)(updates(deltas, episodes), settings)


def honest(count=12, agreement=0.5, factors=(), seed=0):
    """Deltas of norm about 1, of which `agreement` is along a common direction."""
    draws = np.random.default_rng(seed).normal(0, 0.02, (count + 1, 2500)).astype(np.float32)
    rows = agreement * draws[0] + (1 - agreement**2) ** 0.5 * draws[1:]
    return [{"a.w": row * np.float32(dict(factors).get(n, 1))} for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("claims", "weights"),
    [
        ([100, 6, 140, 120], [100, 6, 140, 120]),
        ([100, 9000, 80, 9000], [100, 150, 80, 150]),
        ([1, 1, 5], [1, 1, 1]),
        ([20_000] * 3, [10_000] * 3),
    ],
)
def test_a_claim_weighs_at_most_half_as_much_again_as_the_median(claims, weights):
    assert capped_weights(claims, UNBOUNDED) == weights


def test_each_layer_is_clipped_to_the_median_of_those_who_moved_it():
    deltas = [
        tensors(a_w=[1, 0], a_b=[0], b_w=[0], c_w=[0]),
        tensors(a_w=[0, 2], a_b=[0], b_w=[0]),
        tensors(a_w=[0, 3], a_b=[4], b_w=[7]),
    ]
    delta, notes, _ = aggregate("clipped-mean", deltas, {0: 10, 1: 20, 2: 1000})
    # The weights are 10, 20 and 30. a's norms are 1, 2 and 5, so the last becomes [0, 1.2], [1.6].
    assert lists(delta) == {"a.w": [10 / 60, (40 + 36) / 60], "a.b": [0.8], "b.w": [3.5], "c.w": [0]}
    assert not notes


@pytest.mark.parametrize("agreement", [0, 0.5])
@pytest.mark.parametrize("bad", [1, 3, 6])
def test_oversized_updates_get_no_weight_even_where_directions_say_nothing(agreement, bad):
    deltas = honest(agreement=agreement, factors=dict.fromkeys(range(bad), -5))
    delta, notes, _ = aggregate("clipped-mean", deltas)
    assert list(notes) == [str(n) for n in range(bad)] and "times the median size" in notes["0"]
    np.testing.assert_allclose(delta["a.w"], aggregate("mean", deltas[bad:]).delta["a.w"], atol=1e-3)


@pytest.mark.parametrize(("count", "factor", "claim"), [(4, -1, 10_000), (12, -1, 100), (12, -5, 10_000)])
def test_an_update_against_the_rest_gets_no_weight_whatever_it_claims(count, factor, claim):
    deltas = honest(count, factors={0: factor})
    delta, notes, _ = aggregate("clipped-mean", deltas, {0: claim})
    assert list(notes) == ["0"] and "against the rest" in notes["0"]
    np.testing.assert_allclose(delta["a.w"], aggregate("mean", deltas[1:]).delta["a.w"], atol=1e-3)


def test_large_updates_do_not_count_as_agreeing_with_each_other():
    deltas = honest(5, factors={0: -3})
    assert list(aggregate("clipped-mean", [deltas[0], *deltas], {0: 1000, 1: 1000}).notes) == ["0", "1"]


@pytest.mark.parametrize(
    ("size", "follows", "was_noted", "counts"),
    [(4, 0, False, True), (4, 0, True, False), (4, 0.1, True, True), (1, 0, True, True)],
)
def test_a_large_update_that_stood_out_counts_again_once_it_agrees(size, follows, was_noted, counts):
    *rest, own = np.eye(6, dtype=np.float32)
    deltas = [{"a.w": row} for row in (size * (own + follows * sum(rest)), *rest)]
    first, *others = updates(deltas, {0: 1000})
    _, notes, _ = find_rule("clipped-mean")([first._replace(was_noted=was_noted), *others], UNBOUNDED)
    assert list(notes) == ([] if counts else ["0"])


@pytest.mark.parametrize(
    ("size", "claim", "counts"), [(1.9, 100, True), (2.3, 100, False), (2.6, 500, True), (3.3, 1000, False)]
)
@pytest.mark.parametrize("was_noted", [False, True])
def test_a_slight_disagreement_is_not_held_against_a_site_that_is_merely_bigger(
    size, claim, counts, was_noted
):
    *rest, own = np.eye(6, dtype=np.float32)
    first, *others = updates([{"a.w": row} for row in (size * (own - 0.04 * sum(rest)), *rest)], {0: claim})
    _, notes, _ = find_rule("clipped-mean")([first._replace(was_noted=was_noted), *others], UNBOUNDED)
    assert list(notes) == ([] if counts else ["0"])


@pytest.mark.parametrize("rule", ROBUST)
@pytest.mark.parametrize("agreement", [0.2, 0.5])
def test_honest_sites_of_any_size_are_not_named(rule, agreement):
    deltas = honest(agreement=agreement, factors={0: 3.7, 1: 0.1, 2: 0})
    assert not aggregate(rule, deltas, {0: 1000, 1: 5}).notes


@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_honest_sites_that_balance_each_other_at_their_optimum_are_not_named(count):
    rows = np.array([delta["a.w"] for delta in honest(count)])
    assert not aggregate("clipped-mean", [{"a.w": row} for row in rows - rows.mean(0)]).notes


@pytest.mark.parametrize("count", [1, 2])
def test_a_cohort_with_no_majority_gets_the_plain_mean(count):
    deltas = honest(count, factors={0: 9})
    found, plain = (aggregate(rule, deltas, {0: 900}).delta["a.w"] for rule in ("clipped-mean", "mean"))
    np.testing.assert_array_equal(found, plain)


def test_in_a_cohort_of_two_only_max_episodes_caps_a_claim():
    delta, *_ = aggregate("clipped-mean", [tensors(a_w=[0]), tensors(a_w=[1])], {0: 6, 1: 20_000})
    assert lists(delta) == {"a.w": [10_000 / 10_006]}


@pytest.mark.parametrize("rule", ROBUST)
def test_a_layer_that_one_robot_alone_sent_is_still_bounded(rule):
    deltas = [tensors(a_w=[0.5]), tensors(a_w=[0.5]), tensors(a_w=[0.5], b_w=[50]), {}]
    delta, *_ = aggregate(rule, deltas, settings=FederationSettings(max_delta_rms=1))
    assert lists(delta) == {"a.w": [0.5], "b.w": [1]}


@pytest.mark.parametrize(("rule", "expected"), [("clipped-mean", (4 + 2 + 2) / 3), ("trimmed-mean", 3.5)])
def test_a_late_update_is_judged_whole_and_then_discounted(rule, expected):
    """The third is clipped to 4 before it is halved. The last would pass for usual once discounted."""
    sent = updates([tensors(a_w=[size]) for size in (4, 4, 6, 40)])
    late = [each._replace(discount=share) for each, share in zip(sent, (1, 0.5, 0.5, 0.1), strict=True)]
    delta, notes, _ = find_rule(rule)(late, UNBOUNDED)
    assert list(notes) == ["3"] and delta["a.w"] == pytest.approx([expected])


@pytest.mark.parametrize("max_values", [1, 100, 2**24])
def test_the_trimmed_mean_is_scipys_over_those_who_sent_each_layer(monkeypatch, max_values):
    monkeypatch.setattr(trimmed_mean, "MAX_VALUES", max_values)
    values = np.random.default_rng(0).normal(size=(12, 5, 7)).astype(np.float32)
    deltas = [{"a.w": each} | ({"b.w": each} if n < 3 else {}) for n, each in enumerate(values)]
    delta, *_ = aggregate("trimmed-mean", deltas, {0: 10_000})
    np.testing.assert_allclose(delta["a.w"], trim_mean(values, 0.25), atol=1e-6)
    np.testing.assert_allclose(delta["b.w"], np.median(values[:3], axis=0), atol=1e-6)


@pytest.mark.parametrize("rule", ROBUST)
def test_memory_does_not_grow_with_the_cohort(monkeypatch, rule):
    monkeypatch.setattr(trimmed_mean, "MAX_VALUES", 200_000)
    tensor, run = np.ones(50_000, np.float32), find_rule(rule)
    cohort = updates([{"a.w": tensor}] * 60)
    tracemalloc.start()
    run(cohort, UNBOUNDED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * tensor.nbytes


def test_an_honest_large_site_is_not_named_for_what_chance_gives_the_others_too():
    """The cosines of REVERIE's houses scatter by 0.05 around zero, as these do."""
    named = 0
    for rows in np.random.default_rng(0).normal(size=(100, 12, 400)).astype(np.float32):
        rows[0] *= 3.4
        named += "0" in aggregate("clipped-mean", [{"a.w": row} for row in rows], {0: 700}).notes
    assert named <= 10  # A fixed bound of 0.06 names 23.


def test_a_large_site_that_stays_unlike_the_others_is_named_but_still_learnt():
    *rest, own = np.eye(6, dtype=np.float32)
    first, *others = updates([{"a.w": row} for row in (4 * own, *rest)], {0: 1000})
    delta, notes, _ = find_rule("clipped-mean")([first._replace(was_noted=True), *others], UNBOUNDED)
    assert notes["0"].endswith("so it got a third of its weight")
    assert delta["a.w"] == pytest.approx(np.array([100] * 5 + [50]) / 550)


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_quantized_updates_give_what_their_decoded_values_do(bits):
    deltas = [each | {"a.b": each["a.w"][:7]} for each in honest(factors={0: -1, 1: 1.5, 2: 2.2, 3: 9})]
    sent = [Update(str(n), 100, Encoded(encode(each, bits))) for n, each in enumerate(deltas)]
    found, expected = (
        find_rule("clipped-mean")(sent, UNBOUNDED),
        aggregate("clipped-mean", [u.delta for u in sent]),
    )
    assert found.notes == expected.notes and found.notes.keys() == {"0", "3"}
    for name in ("a.w", "a.b"):
        np.testing.assert_allclose(found.delta[name], expected.delta[name], atol=1e-7)
