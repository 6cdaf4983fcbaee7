"""Local training: rollouts, losses, gradients, and a client's turn."""
