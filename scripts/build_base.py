"""Rebuilds the base model that the package ships, from the reader's templates and from generated sites.

    python -m scripts.build_base [--only reader|scorer]

Each part takes some minutes on one core. Nothing here reads a data set: all that the model learns is written
or generated in this repository.
"""

import argparse
import itertools
import math
import time
from pathlib import Path
from random import Random

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.base import WEIGHTS_FILE, base_weights
from edge_client.agents.planner.config import NEAR_WORDS, WORD_FACTS, random_scorer
from edge_client.agents.planner.export import export
from edge_client.agents.planner.reader import config as reader_config
from edge_client.agents.planner.reader import training as reader_training
from edge_client.agents.planner.reader.encoder import fetch_encoder, open_encoder
from edge_client.agents.planner.reader.features import Sentence, encode
from edge_client.agents.planner.reader.labels import Labelled
from edge_client.agents.planner.reader.templates import SentenceMaker, all_templates
from edge_client.agents.planner.rehearsal import made_up_examples
from edge_client.agents.planner.training import PlannerDataset
from edge_client.learning.allocator import keep_freed_memory
from edge_client.learning.dropout import dropout
from shared.seeds import stable_hash

BASE = Path(__file__).parents[1] / "edge_client/agents/planner/base"

SENTENCES, EPOCHS, BATCH, RATE, DROPOUT = 84_000, 4, 64, 2e-3, 0.15
SCORER_STAGES = (
    (12, 2e-3, 0, 1),
    (5, 1e-3, 0.6, 0.3),
)  # parts, rate, and the shares of kept and random weights
DIRECTIONS_IN_A_PART = 3000
HELD_OUT = 25  # one template in this many trains nothing, and shows how well it generalizes


def sentences(templates, count, random):
    maker, encoder = SentenceMaker(templates), open_encoder()
    for number in range(count):
        labels = maker.make(random, templates[number % len(templates)])
        vectors, same = encode(labels.tokens, encoder)
        yield Labelled(Sentence(vectors.astype(np.float16), same), labels)


def batches(examples, random):
    """Sentences of about one length go together, which saves the padding."""
    ordered = sorted(examples, key=lambda example: len(example.labels.tokens) + 3 * random.random())
    groups = [ordered[first : first + BATCH] for first in range(0, len(ordered), BATCH)]
    return random.sample(groups, len(groups))


def fit_reader(examples, held_out, epochs=EPOCHS):
    random, masks = Random(0), np.random.default_rng(0)
    torch.manual_seed(0)
    shapes = reader_config.tensor_shapes()
    weights = {
        name: (
            torch.randn(shape) / math.sqrt(3 * shape[-1]) * (len(shape) > 1) / reader_config.SCALE
        ).requires_grad_()
        for name, shape in shapes.items()
    }
    rate = RATE / reader_config.SCALE
    optimizer = torch.optim.AdamW(weights.values(), rate, weight_decay=0.1 * reader_config.SCALE, fused=True)
    steps = epochs * math.ceil(len(examples) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps, pct_start=0.08, anneal_strategy="linear"
    )

    @torch.no_grad()
    def held_out_loss():
        losses = [reader_training.loss(weights, each) for each in batches(held_out, Random(0))]
        return float(torch.stack(losses).mean())

    for epoch in range(epochs):
        losses = []
        for batch in batches(examples, random):
            loss = reader_training.loss(weights, batch, lambda values: dropout(values, DROPOUT, masks))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 4 * reader_config.SCALE)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        report(f"reader, epoch {epoch + 1}: loss {np.mean(losses):.3f}, held out {held_out_loss():.3f}")
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def reader_examples():
    is_held = {
        each: len(each.text) > 45 and stable_hash("held out", each.text) % HELD_OUT == 0
        for each in all_templates()
    }
    kept, held = ([each for each in all_templates() if is_held[each] == wanted] for wanted in (False, True))
    return list(sentences(kept, SENTENCES, Random(0))), list(sentences(held, 4 * len(held), Random(1)))


def fit_scorer():
    """Trains twice. Between, the weights are shrunk and perturbed (Ash and Adams, 2020).

    Without that, and without strong weight decay, a fleet learns R2R worse from these weights than from none.
    """
    settings, random, seeds = planner_settings(), np.random.default_rng(0), itertools.count()
    first = {name: torch.tensor(values) for name, values in random_scorer(settings).items()}
    weights = first
    for parts, rate, kept, noise in SCORER_STAGES:
        weights = {
            name: (kept * w.detach() + noise * first[name]).requires_grad_() for name, w in weights.items()
        }
        optimizer = torch.optim.AdamW(weights.values(), rate, weight_decay=0.4, fused=True)
        for part in range(parts):  # Each part has new sites, so nothing is learnt by heart.
            examples = list(made_up_examples(settings, DIRECTIONS_IN_A_PART, Random(next(seeds))))
            dataset, losses = PlannerDataset(settings, {}, examples), []
            optimizer.param_groups[0]["lr"] = rate * min(1, 1.5 * (1 - part / parts))
            for batch in [*dataset.batches(examples, random), *dataset.batches(examples, random)]:
                loss = dataset.loss(weights, batch, random)
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(weights.values(), 5.0)
                optimizer.step()
                losses.append(loss.item())
            report(f"scorer, part {part + 1} of {parts}: loss {np.mean(losses):.3f}")
    return with_unit_rows({name: weight.detach().numpy() for name, weight in weights.items()})


def with_unit_rows(weights):
    """Returns the same function with larger rows for the words, which weight decay has shrunk.

    A fleet leaves the rows as they are, and the next layer learns slowly from small inputs.
    """
    table, near = weights["word_embedding.table"], weights["word_encoder.near.weight"]
    gain = 2.0 ** -round(math.log2(table.std()))
    shares = np.tile([1 / gain] * table.shape[1] + [1] * WORD_FACTS, len(NEAR_WORDS)).astype(np.float32)
    return weights | {"word_embedding.table": gain * table, "word_encoder.near.weight": shares * near}


def planner_settings():
    return agent_for(choose_settings([], "planner")).settings


def store(weights):
    """Puts these weights in the package in place of its own, and traces the graphs again."""
    file = BASE / WEIGHTS_FILE
    kept = load_file(file) if file.exists() else {}
    save_file(kept | {name: values.astype(np.float16) for name, values in weights.items()}, file)
    for name, graph in export(planner_settings(), base_weights()).graphs.items():
        (BASE / f"{name}.onnx").write_bytes(graph)


def report(text):
    print(f"{time.process_time():5.0f} s  {text}", flush=True)


def main():
    fits = {"reader": lambda: fit_reader(*reader_examples()), "scorer": fit_scorer}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=list(fits), help="The other part keeps its weights.")
    only = parser.parse_args().only
    keep_freed_memory()
    torch.set_num_threads(1)
    fetch_encoder()
    store({name: values for part in ([only] if only else fits) for name, values in fits[part]().items()})


if __name__ == "__main__":
    main()
