"""The base model that the package ships, and what it is made from."""

import subprocess
import sys
from importlib.resources import files
from random import Random

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.made_up import made_up_sites
from edge_client.agents.planner.reader.templates import SentenceMaker, all_templates
from edgenavi import Policy
from shared.navigation.graph import walk_faults


def test_it_is_under_eight_megabytes():
    stored = [file for file in files("edge_client.agents.planner.base").iterdir() if file.is_file()]
    assert sum(len(file.read_bytes()) for file in stored) < 8e6


def test_its_graphs_are_those_of_its_weights(base_bundle):
    agent = agent_for(choose_settings([], "planner"))
    assert agent.export(agent.initial_weights()).largest_difference(base_bundle.graphs) < 1e-3


def test_a_first_day_needs_no_torch(office, tmp_path):
    program = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; "
    program += "from edgenavi.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", program, "train", "--data", office, "--out", tmp_path], check=True)
    assert Policy(tmp_path).plan("take the post to the lab from reception", "dock").stops == [
        "reception",
        "lab",
    ]


def test_every_template_gives_a_label_for_each_token():
    maker, random = SentenceMaker(all_templates()), Random(0)
    for template in set(all_templates()):
        labels = maker.make(random, template)
        assert len(labels.place_tags) == len(labels.tokens), template
        assert all(place.tokens for place in labels.places), template


def test_made_up_directions_follow_lanes_and_repeat_with_their_seed():
    first, second = (list(made_up_sites(600, Random(0))) for _ in range(2))
    assert first == second
    assert sum(len(episodes) for _, episodes in first) > 400
    assert not any(walk_faults(site.graph, each.path) for site, episodes in first for each in episodes)
