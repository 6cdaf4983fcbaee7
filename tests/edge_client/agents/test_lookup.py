import subprocess
import sys

import pytest

from edge_client.agents import agent_class, agent_for, choose_settings, installed_agents
from shared.errors import InputError
from shared.settings.choices import Choice, flatten
from shared.weights import layers_of

PRESETS = [preset for name in installed_agents() for preset in agent_class(name).presets]


def test_a_key_of_another_agent_is_checked_and_then_ignored_with_a_warning(caplog):
    chosen = choose_settings([Choice("personal.place_memory", "64", "--set")], "planner")
    assert chosen == choose_settings([], "planner")
    assert caplog.messages == ["--set: personal.place_memory has no effect on the agent 'planner'"]
    with pytest.raises(InputError, match=r"personal\.place_memory cannot be '-1'"):
        choose_settings([Choice("personal.place_memory", "-1", "--set")], "planner")


@pytest.mark.parametrize("preset", PRESETS)
def test_chosen_settings_hold_every_key_of_the_agent_so_that_defaults_may_change(preset):
    settings = choose_settings([], preset)
    assert flatten(settings) == flatten(agent_for(settings).settings)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_first_model_has_the_layers_and_shapes_that_its_agent_declares(preset):
    agent = agent_for(choose_settings([Choice("preset", preset, "")]))
    weights = agent.initial_weights()
    assert {name: tensor.shape for name, tensor in weights.items()} == agent.tensor_shapes()
    assert set(layers_of(weights)) == set(agent.layers) and not {*agent.layers} & {*agent.private_layers}
    assert PRESETS.count(preset) == 1


def test_looking_agents_up_and_making_their_first_models_needs_no_torch():
    code = """
import sys
sys.modules["torch"] = sys.modules["onnx"] = None
from edge_client.agents import Choice, agent_for, choose_settings, installed_agents
for name in installed_agents():
    agent_for(choose_settings([Choice("agent", name, "")])).initial_weights()
    print(name)
"""
    assert "envdrop" in subprocess.check_output([sys.executable, "-c", code], text=True)
