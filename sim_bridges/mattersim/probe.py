"""Finds out whether MatterSim works here.

MatterSim loads graphs only once in a process, so run this in a process of its own.
"""

import tempfile
from pathlib import Path

from shared.errors import EdgenaviError
from shared.navigation.graph import Graph
from sim_bridges.mattersim.bridge import Agent, file_name, import_mattersim, write_connectivity


def probe() -> str:
    """Takes one step in a house of two viewpoints, and describes the simulator."""
    module = import_mattersim()
    with tempfile.TemporaryDirectory(prefix="edgenavi-") as folder:
        write_connectivity(Path(folder), [Graph("probe", ["here", "ahead"], [0, 0, 0, 0, 2, 0], [(0, 1)])])
        try:
            agent = Agent(module, Path(folder))
            agent.start(file_name("probe"), "here", 0.0)
            agent.act(1, 0, 0)
            agent.state()
        except Exception as error:
            raise EdgenaviError(f"{module.__file__}: cannot take a step ({error}); build it again") from None
    return f"the {'current' if agent.is_batched else 'v0.1'} API, in {module.__file__}"
