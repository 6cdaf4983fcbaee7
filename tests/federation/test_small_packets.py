"""Whole runs where a whole chunk cannot pass."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from coordinator.keyholder.folder import create_keyholder
from coordinator.keyholder.serve import serve
from coordinator.rounds.traffic import Peers
from coordinator.run import create_run, read_history
from coordinator.secure.settings import with_keyholders
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from shared.privacy.terms import Protection
from shared.protocol.messages import Want
from tests.brokers import Mosquitto
from tests.federation.reference import reference_run
from tests.federation.secure.fleet import admit, secure_settings
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads
from tests.relays import cutting_relay

NAMES = ["a", "b", "c"]
WEIGHTS = first_weights(width=400)  # 160 kB down, 80 up
SETTINGS = run_settings(rounds=2, min_clients=len(NAMES))


def run_to_the_end(folder, coordinator_url, robot_url):
    with Threads(folder, coordinator_url) as fleet:
        create_run(fleet.run, SETTINGS, WEIGHTS)
        serving = fleet.serve()
        fleet.address = Address.parse(robot_url)
        for future in (serving, *map(fleet.join, NAMES)):
            future.result(240)
    assert fleet.status().model_sha256 == reference_run(SETTINGS, WEIGHTS, NAMES).sha256


@pytest.mark.parametrize(
    "limit", ["max_packet_size 40000", "message_size_limit 40000", "max_packet_size 8000"]
)
def test_a_run_ends_on_a_broker_that_hangs_up_on_whole_chunks_or_drops_them(tmp_path, limit):
    with Mosquitto(tmp_path, limit) as broker:
        run_to_the_end(tmp_path, broker.url, broker.url)


def test_a_run_ends_over_links_that_are_cut_every_60_kb(tmp_path):
    with Mosquitto(tmp_path) as broker, cutting_relay(broker.port, 60_000) as url:
        run_to_the_end(tmp_path, broker.url, url)


def test_a_key_holders_masks_pass_a_limit_too(tmp_path):
    settings = secure_settings(rounds=2, min_clients=len(NAMES))
    keyholder = create_keyholder(tmp_path / "holder", Protection.of(settings))
    create_run(tmp_path / "run", with_keyholders(settings, [keyholder.public]), first_weights(width=200))
    for name in NAMES:
        admit(tmp_path / name, name, [keyholder])
    with (
        Mosquitto(tmp_path, "max_packet_size 40000") as broker,
        ThreadPoolExecutor() as pool,
        Threads(tmp_path, broker.url) as fleet,
    ):
        sums = pool.submit(serve, keyholder, fleet.address, Credentials(), stop=fleet.stop)
        for future in (fleet.serve(), *map(fleet.join, NAMES)):
            future.result(240)
    assert sums.result() == 2
    assert [record.included for record in read_history(fleet.run)] == [tuple(NAMES)] * 2


def test_the_coordinator_finds_the_limit_once_for_all_clients_and_forgets_one_that_is_lifted():
    peers, want = Peers(), Want(sha256="0" * 64, spans=((0, 120_000),))

    def breaks_until(start, stop, limit):
        breaks = 0
        for now in range(start, stop):
            if peers.spans_for(want, 10**6, now)[0].stop > limit:
                peers.connect(now)
                breaks += 1
        return breaks

    assert breaks_until(0, 3, limit=40_000) == 2
    assert breaks_until(3, 3600, limit=40_000) <= 8
    breaks_until(3600, 4600, limit=128_000)
    assert peers.spans_for(want, 10**6, 4600) == [(0, 120_000)]
