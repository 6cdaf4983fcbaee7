"""A planner for tests whose instructions go by names, for which the network hardly matters."""

from unittest.mock import patch

from edge_client import robot
from edge_client.agents import choose_settings
from edge_client.training_data import TrainingData
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder


def train_briefly(data, out=None):
    """Writes the bundle of the folder's one site, by default into that folder."""
    folder, out = DataFolder(data), out or data / "bundle"
    settings = changed(
        choose_settings([], "planner"), {"options.own_instructions": 100, "federation.rounds": 1}
    )
    with patch.object(robot, "_LEAST_EXAMPLES", 0):
        robot.train_alone(TrainingData(folder, folder.scans()), settings, out)
    return out
