"""Flower's side of `bench_flower`: FedAvg with idle clients. It runs in a Python that has flwr.

python flower.py server|client PORT CLIENTS ROUNDS TENSORS SIDE
"""

import os
import sys

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

import flwr
import numpy as np


class IdleClient(flwr.client.NumPyClient):
    def fit(self, parameters, config):
        return parameters, 100, {}


class ReportingFedAvg(flwr.server.strategy.FedAvg):
    def evaluate(self, server_round, parameters):
        """Called once a round has been aggregated."""
        print(f"round {server_round} closed", file=sys.stderr, flush=True)


def serve(address, clients, rounds, tensors, side):
    weights = list(np.random.default_rng(0).standard_normal((tensors, side, side), np.float32))
    strategy = ReportingFedAvg(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        initial_parameters=flwr.common.ndarrays_to_parameters(weights),
    )
    del weights
    flwr.server.start_server(
        server_address=address, config=flwr.server.ServerConfig(rounds), strategy=strategy
    )


if __name__ == "__main__":
    role, port, *sizes = sys.argv[1:]
    if role == "server":
        serve(f"127.0.0.1:{port}", *map(int, sizes))
    else:
        flwr.client.start_client(server_address=f"127.0.0.1:{port}", client=IdleClient().to_client())
