"""A coordinator and robots as threads of the test, on a real broker."""

import threading
from concurrent.futures import ThreadPoolExecutor

from coordinator.run import read_status
from coordinator.serve import serve
from edge_client.federation.join import join
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from tests.federation.standin import StandIn


class Threads:
    """`serve` and `join` return futures. Leaving the context stops whatever still runs."""

    def __init__(self, folder, url):
        self.folder, self.run, self.address = folder, folder / "run", Address.parse(str(url))
        self.stop, self._pool = threading.Event(), ThreadPoolExecutor(100)

    def serve(self, **options):
        return self._pool.submit(serve, self.run, self.address, Credentials(), stop=self.stop, **options)

    def join(self, name, **options):
        options = {"state": self.folder / name, "learner": StandIn(), "stop": self.stop} | options
        return self._pool.submit(join, self.address, Credentials(), name=name, **options)

    def status(self):
        return read_status(self.run)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop.set()
        self._pool.shutdown()
