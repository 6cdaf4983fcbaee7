import pytest

from sim_bridges.generated.folder import write_houses


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    write_houses(folder, houses=3, unseen=1, paths=8, seed=0)
    return folder
