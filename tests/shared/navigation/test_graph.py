import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.metrics import score_episode
from sim_bridges.datasets.stats import diameter
from sim_bridges.graph_sim import BatchSimulator, World
from sim_bridges.house import House
from sim_bridges.teacher import Route, Teacher
from tests.sites import site_of

PAIRS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=7)
POSITIONS = st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.just(0)), min_size=6, max_size=6)


@given(POSITIONS, PAIRS, PAIRS)
def test_distances_and_paths_agree_with_floyd_warshall(positions, links, one_way):
    graph = Graph("any", "abcdef", positions, links, one_way=one_way)
    lanes = {*one_way, *(lane for a, b in links for lane in ((a, b), (b, a)) if lane[::-1] not in one_way)}
    metres = np.where(np.eye(6), 0, np.inf)
    for a, b in lanes:
        metres[a, b] = np.linalg.norm(graph.positions[a] - graph.positions[b])
    for between in range(6):
        metres = np.minimum(metres, metres[:, [between]] + metres[between])
    np.testing.assert_allclose([graph.distances_from(n) for n in range(6)], metres)
    np.testing.assert_allclose([graph.distances_to(n) for n in range(6)], metres.T)
    assert diameter(graph) == pytest.approx(metres[np.isfinite(metres)].max())
    for (a, b), expected in zip(product("abcdef", repeat=2), metres.flat, strict=True):
        path = graph.shortest_path(a, b)
        assert all(map(graph.linked, path, path[1:]))
        assert graph.distance(a, b) == pytest.approx(expected) == (graph.length(path) if path else np.inf)


def test_a_large_site_with_a_hub_is_taught_and_scored_in_little_memory():
    size = 4000  # all pairs would take 128 MB
    links = [(n, n + 1) for n in range(size - 1)] + [(0, n) for n in range(2000, size)]
    graph = Graph("long", list(map(str, range(size))), [(n, 0, 0) for n in range(size)], links)
    path = graph.viewpoints[1:300] + graph.viewpoints[298:0:-1]
    episode = Episode("", "", "long", "", path, 0.0)
    tracemalloc.start()
    try:
        simulator = BatchSimulator(
            World({"long": House(site_of(graph), [np.zeros((36, 1))] * size)}), [episode] * 16
        )
        advice = Teacher([Route.of(graph, episode)] * 16).advise(np.arange(16), simulator.observe())
        scores = score_episode(graph, episode, path[:3])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (advice.to_go[0], scores["ne"]) == (596, 2)
    assert peak < 30e6


def test_advice_is_found_among_very_many_ids():
    assert did_you_mean("w54321x", (f"w{n}" for n in range(100_000))) == "did you mean 'w54321'?"
