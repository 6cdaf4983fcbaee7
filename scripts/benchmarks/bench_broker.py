"""CPU that the embedded broker spends on a fleet's chunks, beside unchanged amqtt and Mosquitto.

Run from the checkout: python -m scripts.benchmarks.bench_broker
"""

import asyncio
import contextlib
import multiprocessing
import os
import tempfile
import threading
import time

import psutil
from amqtt.broker import Broker

from coordinator.broker.embedded import embedded_broker
from shared.mqtt.connection import Received
from shared.mqtt.topics import Topics
from tests.brokers import Mosquitto, free_port
from tests.links import connected, next_event

ROBOTS, WINDOW, WINDOWS, CHUNK_BYTES, IDLE_SECONDS = 61, 8, 250, 100_000, 10


def serve_embedded(port, ready):
    with embedded_broker(port=port):
        ready.set()
        threading.Event().wait()


def serve_amqtt(port, ready):
    async def serve():
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        await Broker({"listeners": listeners, "plugins": plugins}).start()
        ready.set()
        await asyncio.Event().wait()

    asyncio.run(serve())


@contextlib.contextmanager
def in_process(serve):
    port, ready = free_port(), multiprocessing.Event()
    process = multiprocessing.Process(target=serve, args=(port, ready))
    process.start()
    try:
        ready.wait()
        yield f"mqtt://127.0.0.1:{port}", process.pid
    finally:
        process.kill()


@contextlib.contextmanager
def mosquitto():
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        yield broker.url, broker.process.pid


def cpu_ms(broker_pid, work):
    """What the broker and what this process's links spend during `work()`."""
    processes = [psutil.Process(broker_pid), psutil.Process()]
    before = [sum(process.cpu_times()[:2]) for process in processes]
    work()
    return [1000 * (sum(p.cpu_times()[:2]) - start) for p, start in zip(processes, before, strict=True)]


def measure(url, pid):
    topics, chunk = Topics(), os.urandom(CHUNK_BYTES)
    with contextlib.ExitStack() as stack:
        coordinator = stack.enter_context(connected(url, topics.from_any_client))
        names = [str(number) for number in range(ROBOTS)]
        robots = {name: stack.enter_context(connected(url, topics.to_client(name))) for name in names}

        def send(sender, topic, receiver):
            for _ in range(WINDOW):
                sender.publish(topic, chunk)
            for _ in range(WINDOW):
                next_event(receiver, Received)

        def exchange():
            for number in range(WINDOWS // 2):
                name = names[number % ROBOTS]
                send(coordinator, topics.to_client(name), robots[name])
                send(robots[name], topics.from_client(name), coordinator)

        busy = [ms / (WINDOWS * WINDOW * CHUNK_BYTES / 1e6) for ms in cpu_ms(pid, exchange)]
        return busy, sum(cpu_ms(pid, lambda: time.sleep(IDLE_SECONDS))) / IDLE_SECONDS


def main():
    brokers = {
        "embedded": in_process(serve_embedded),
        "amqtt": in_process(serve_amqtt),
        "mosquitto": mosquitto(),
    }
    print("broker      CPU ms/MB   x embedded   links' CPU ms/MB   idle CPU ms/s, all")
    embedded = None
    for name, broker in brokers.items():
        with broker as (url, pid):
            (cost, links), idle = measure(url, pid)
        embedded = embedded or cost
        print(f"{name:<10} {cost:10.1f} {cost / embedded:12.1f} {links:18.1f} {idle:20.1f}")


if __name__ == "__main__":
    main()
