import pytest
from msgspec.structs import replace

from coordinator.records import Client
from coordinator.run import create_run, read_status
from coordinator.store.database import open_database
from edgenavi.cli.status_view import print_status
from edgenavi.experiments.simulation.summary import write_summary
from shared.privacy.accounting import epsilon_after
from shared.settings.choices import changed
from shared.settings.schema import Settings
from shared.storage import lock_folder
from tests.edgenavi.experiments.reporting.pages import page_of, text
from tests.edgenavi.experiments.reporting.runs import summary, write_run
from tests.federation.standin import first_weights


def test_status_and_the_page_give_the_epsilon_of_the_robot_with_most_turns(tmp_path, capsys):
    create_run(tmp_path, Settings(), first_weights())
    with open_database(tmp_path) as database, database.transaction():
        noisy = changed(Settings(), {"privacy.noise": 8})
        database.put_progress(replace(database.progress(), settings=noisy))
        database.put_clients([Client(name="a", included=9), Client(name="b"), Client(name="c", included=2)])
    status, most = read_status(tmp_path), epsilon_after(8, 9)
    assert [client.epsilon for client in status.clients] == [most, 0, epsilon_after(8, 2)]
    print_status(tmp_path, json=False)
    assert status.epsilon == most and f"epsilon {most:.2f}" in capsys.readouterr().out
    assert f"largest epsilon, at delta 1e-06{most:.2f}" in text(page_of(tmp_path))


def test_a_run_without_noise_claims_no_epsilon(tmp_path):
    run = write_run(tmp_path, [])
    assert read_status(run).epsilon is None and "epsilon" not in text(page_of(run))


def test_status_says_that_a_key_holder_stalls_the_run(tmp_path):
    with open_database(write_run(tmp_path, [])) as database, database.transaction():
        database.put_stall("round 1 waits for a key holder")
    with lock_folder(tmp_path):
        status = read_status(tmp_path)
    assert (status.state, status.reason) == ("waiting", "round 1 waits for a key holder")


@pytest.mark.parametrize(("versions", "said"), [({"torch": "2.1"}, "torch 2.1"), ({}, "not recorded")])
def test_a_simulations_page_names_the_versions_that_ran_it(tmp_path, versions, said):
    write_summary(tmp_path, summary(versions=versions))
    assert f"Versions: {said}." in text(page_of(tmp_path))
