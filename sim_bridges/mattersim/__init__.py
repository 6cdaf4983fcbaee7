"""The bridge to Matterport3DSimulator (MatterSim), in both generations of its API."""
