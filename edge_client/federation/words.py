"""Keeps a home's words on the robot. An update of a layer with a row for each word lists the words used."""

from edge_client.agents import agent_class
from edge_client.agents.interface import Agent
from shared.errors import InputError
from shared.settings.schema import Settings


def withheld_word_layers(settings: Settings, shares_words: bool) -> frozenset[str]:
    """Returns the layers that a robot withholds because they would show its words. No run can lift this."""
    if shares_words:
        return frozenset()
    try:
        return frozenset(agent_class(settings.agent).word_layers)
    except InputError:  # The learner refuses the turn, and says why.
        return frozenset(Agent.word_layers)
