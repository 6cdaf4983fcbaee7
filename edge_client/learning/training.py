"""The training loop, which is the same for every agent and method."""

from collections.abc import Collection, Sequence

import torch
from numpy.random import Generator

from edge_client.agents.dataset import Dataset, ExampleT
from edge_client.learning.optimizer import Optimizer


def train_epochs(
    dataset: Dataset[ExampleT],
    examples: Sequence[ExampleT],
    optimizer: Optimizer,
    random: Generator,
    private: Collection[str] = (),
) -> float:
    """Trains the optimizer's weights in place, and returns the mean loss.

    The `private` tensors take a step of their own. Otherwise their gradients would affect the upload through
    gradient clipping.
    """
    if not examples:
        return 0.0
    losses = []
    for _ in range(dataset.settings.training.epochs):
        for batch in dataset.batches(examples, random):
            loss, gradients = dataset.gradients(optimizer.weights, batch, random)
            if private_gradients := {name: gradients.pop(name) for name in private if name in gradients}:
                optimizer.step(private_gradients)
            optimizer.step(gradients)
            losses.append(loss)
    return float(torch.stack(losses).mean())
