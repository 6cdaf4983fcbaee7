"""The `edgenavi` command, judging a planner's bundles on a few made-up instructions and not on all."""

from edge_client.agents.planner import trials
from edgenavi.cli.main import main

if __name__ == "__main__":
    trials._DIRECTIONS, trials._SENTENCES = 6, 6
    main()
