"""The parts of training that every agent and method share: the device, dropout, the optimizer and epochs."""
