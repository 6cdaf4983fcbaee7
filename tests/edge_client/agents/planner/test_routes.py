import itertools
import math

import numpy as np
import pytest
import torch

from edge_client.agents.planner.features import Layout, Matches
from edge_client.agents.planner.scoring import route_odds
from shared.navigation.graph import Graph


def random_graph(seed, count=14, flip=1):
    random = np.random.default_rng(seed)
    links = [(n, int(random.integers(n))) for n in range(1, count) for _ in range(2)]
    positions = random.uniform(0, (20, 20, 2), (count, 3)) * (flip, 1, 1)
    return Graph("made-up", list(map(str, range(count))), positions, links)


def whole_tree(graph, heading=0.0):
    ways = graph.ways_from(0)
    return Layout(graph.positions, graph.lengths).tree(ways, heading, ways.nearest(100))


@pytest.mark.parametrize("seed", range(5))
def test_each_node_is_the_shortest_route_to_its_waypoint(seed):
    graph = random_graph(seed)
    tree = whole_tree(graph)
    assert sorted(tree.waypoints) == list(range(14))
    for node, before in enumerate(tree.ancestors()):
        route = [str(waypoint) for waypoint in tree.waypoints[[*np.flatnonzero(before), node]]]
        assert route == graph.shortest_path("0", route[-1])
        assert tree.steps[node] == len(route) - 1


def test_a_far_goal_joins_the_tree_without_all_the_waypoints_on_its_way():
    line = Graph(
        "line", list(map(str, range(500))), [(n, 0, 0) for n in range(500)], itertools.pairwise(range(500))
    )
    ways = line.ways_from(0)
    tree = Layout(line.positions, line.lengths).tree(ways, 0.0, np.array([0, 1, 2, 499]))
    assert (tree.waypoints.tolist(), tree.parents.tolist()) == ([0, 1, 2, 499], [0, 0, 1, 2])


@pytest.mark.parametrize("seed", range(5))
def test_a_mirrored_tree_is_the_tree_of_the_mirrored_building(seed):
    ours, theirs = (
        whole_tree(random_graph(seed), 1.0).mirrored(),
        whole_tree(random_graph(seed, flip=-1), -1.0),
    )
    np.testing.assert_allclose(ours.geometry, theirs.geometry, atol=1e-4)


@pytest.mark.parametrize("as_array", [np.asarray, torch.tensor])
def test_a_routes_odds_are_the_sum_over_all_its_alignments(as_array):
    tree, random, phrases = whole_tree(random_graph(0, 7)), np.random.default_rng(0), 3
    step, stop = random.uniform(0.1, 2, (2, phrases, 1, 1, 7))
    moves_on, arrives = random.uniform(0.1, 2, (2, phrases, 1, 1, 1))
    expected = []
    for node, before in enumerate(tree.ancestors()):
        route, total = [*np.flatnonzero(before), node], 0.0
        for places in itertools.combinations_with_replacement(range(len(route) + 1), phrases):
            factors = []
            for n, (was, place) in enumerate(itertools.pairwise((0, *places))):
                is_stop = place == len(route)
                factors.append(stop[n, 0, 0, node] if is_stop else step[n, 0, 0, route[place]])
                factors.append(1 if was == place else (arrives if is_stop else moves_on)[n].item())
            total += math.prod(factors)
        expected.append(total)
    matches = Matches(*map(as_array, (step, stop, moves_on, arrives)), None, None)
    found = np.asarray(route_odds(matches, as_array(tree.ancestors().T[None].astype(float))))[0]
    np.testing.assert_allclose(found / found.sum(), np.array(expected) / sum(expected), rtol=1e-6)
