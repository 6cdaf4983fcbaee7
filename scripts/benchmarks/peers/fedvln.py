"""FedVLN's side of the training benchmark: its own agent and environment, imported from the user's checkout.

It runs in a scratch folder that holds `connectivity` and `episodes.json`.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import torch

from scripts.benchmarks.peers.workload import BATCH, Workload, serve


def adapt_to_cpu() -> None:
    """Patches torch, since FedVLN moves everything to a GPU and changes the CPU's copies in place."""
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self
    torch.Tensor.cpu = torch.Tensor.clone
    torch.set_num_threads(1)


def flags(workload: Workload) -> list[str]:
    """Returns the flags of FedVLN's federated R2R run, at the workload's size."""
    chosen = {
        "rnnDim": workload.hidden,
        "wemb": workload.word_width,
        "feature_size": workload.feature_width,
        "batchSize": BATCH,
        "angleFeatSize": 128,
        "subout": "max",
        "mlWeight": 0.2,
        "maxAction": 35,
        "lr": 0,
    }
    return [f"--{name}={value}" for name, value in chosen.items()]


def open_agent(workload: Workload):
    sys.argv[1:] = flags(workload)  # it parses them on import
    import agent
    import env
    import param
    import utils

    param.args.views = 36
    split, scan = "./episodes.json", workload.scan
    tokenizer = utils.Tokenizer(vocab=vocabulary(utils, split), encoding_length=param.args.maxInput)
    viewpoints = list(utils.load_nav_graphs([scan])[scan])
    features = {f"{scan}_{viewpoint}": workload.views(viewpoint) for viewpoint in viewpoints}
    house = env.R2RBatchScan(features, batch_size=BATCH, splits=[split], tokenizer=tokenizer)
    house.set_current_scan(scan)
    for viewpoint in viewpoints:  # fills a cache that a long run would have filled
        house.make_candidate(features[f"{scan}_{viewpoint}"], scan, viewpoint, 0)
    return agent.Seq2SeqAgent(house, "", tokenizer, param.args.maxAction)


def vocabulary(utils, split: str) -> list[str]:
    texts = [text for record in json.loads(Path(split).read_text()) for text in record["instructions"]]
    return utils.base_vocab + sorted(
        {word for text in texts for word in utils.Tokenizer.split_sentence(text)}
    )


def main() -> None:
    workload = Workload.from_arguments()
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    warnings.simplefilter("ignore")
    adapt_to_cpu()
    torch.manual_seed(0)
    follower = open_agent(workload)

    def train_batch() -> tuple[float, float]:
        follower.train(1, feedback="sample" if workload.a2c else "teacher")
        return float(follower.logs["total"][-1]) if workload.a2c else 0, 0

    serve(train_batch)


if __name__ == "__main__":
    main()
