"""A planner for tests whose instructions go by names, for which the network hardly matters."""

from unittest.mock import patch

from edge_client.agents import choose_settings
from edge_client.robot import Demonstrations
from edgenavi import training
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder


def train_briefly(data):
    """Writes the bundle of the folder's one site into it."""
    folder = DataFolder(data)
    settings = changed(
        choose_settings([], "planner"), {"options.own_instructions": 100, "federation.rounds": 1}
    )
    (scan,) = folder.scans()
    with patch.object(training, "_LEAST_EXAMPLES", 0):
        training.train_site(Demonstrations(folder, [scan]), scan, settings, data / "bundle", None, "cpu")
    return data / "bundle"
