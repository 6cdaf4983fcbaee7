"""`join --export` over a bundle that is there. The rate is 0, so the run's model stays as it began."""

import shutil

import pytest

from coordinator.broker.embedded import embedded_broker
from coordinator.run import create_run
from edge_client.agents import agent_for
from edge_client.export.bundling import export_bundle
from edge_client.export.promotion import split_episodes
from edge_client.federation.store import ClientStore
from edge_client.runtime.bundle import read_bundle
from edgenavi.runs import export_model
from shared.settings.choices import changed
from tests.edge_client.export.trained import trained_model
from tests.federation.threads import Threads


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


def join(cli, model, folder, weights, code=0):
    settings = changed(model.settings, {"federation.rounds": 1, "training.rate": 0})
    create_run(
        folder / "run", settings, {name: weights[name] for name in agent_for(settings).tensor_shapes()}
    )
    with embedded_broker() as address, Threads(folder, address) as fleet:
        fleet.serve()
        places = ["--data", model.data, "--state", folder / "state", "--export", folder / "kept"]
        return cli("join", "--broker", address, "--name", "rover", *places, code=code).stderr


def test_a_better_model_replaces_the_bundle_and_is_judged_on_paths_held_out(cli, model, tmp_path):
    kept = tmp_path / "kept"
    before = export_bundle(model.settings, agent_for(model.settings).initial_weights(), kept)
    log = join(cli, model, tmp_path, model.weights)
    trained_on, held = split_episodes(model.episodes("train"))
    assert ClientStore(tmp_path / "state").latest.episodes == len(trained_on)
    assert f"replaced {kept}: on {len(held)} episodes" in log
    last = export_model(tmp_path / "state", tmp_path / "last")
    assert read_bundle(kept).graphs == last.graphs
    assert read_bundle(kept).origin.site == last.origin.site == trained_on[0].scan
    assert read_bundle(kept / "previous").graphs == before.graphs


def test_a_worse_model_leaves_the_bundle_as_it_is(cli, model, tmp_path):
    kept = shutil.copytree(model.bundle, tmp_path / "kept")
    log = join(cli, model, tmp_path, agent_for(model.settings).initial_weights())
    assert f"kept {kept}" in log and "replaced" not in log
    assert read_bundle(kept) == read_bundle(model.bundle) and not (kept / "previous").exists()


def test_a_run_that_ends_with_its_bundle_behind_is_no_success(cli, model, tmp_path):
    (tmp_path / "kept").write_text("a file")
    assert "the run is done, but the bundle" in join(cli, model, tmp_path, model.weights, code=1)
