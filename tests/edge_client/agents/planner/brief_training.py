"""A planner's bundle for tests, which is quick to make."""

from edge_client import robot
from edge_client.agents import choose_settings
from edge_client.training_data import TrainingData
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder


def train_briefly(data, out=None):
    """Writes the bundle of the folder's one site, by default into that folder."""
    folder, out = DataFolder(data), out or data / "bundle"
    brief = {"options.own_instructions": 30, "federation.rounds": 1, "training.rate": 1e-4}
    robot.train_alone(
        TrainingData(folder, folder.scans()), changed(choose_settings([], "planner"), brief), out
    )
    return out
