import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_client.agents.envdrop.config import initial_weights
from edge_client.export import promotion
from edge_client.export.promotion import BundlePromoter, split_episodes
from edge_client.runtime.bundle import IMAGE, Bundle, read_bundle, write_bundle
from edge_client.runtime.policy import Policy
from edge_client.runtime.running import run_episodes
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.settings.choices import changed
from sim_bridges.simulator import GraphSimulator
from tests.edge_client.export.trained import trained_model


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


@pytest.fixture
def promoter(model, tmp_path):
    return BundlePromoter(tmp_path / "kept", lambda _: (model.episodes("train"), model.houses))


def episodes_of(paths):
    return [Episode(f"{p}_{n}", str(p), "home", "go", ("door", str(p)), 0.0) for p in paths for n in range(3)]


def paths_of(episodes):
    return {episode.path for episode in episodes}


@given(st.lists(st.integers(0, 999), min_size=2, max_size=30, unique=True))
def test_any_house_of_two_paths_or_more_trains_on_some_and_holds_out_the_others(paths):
    kept, held = split_episodes(episodes_of(paths))
    assert kept
    assert held
    assert not paths_of(kept) & paths_of(held)
    assert len(kept) + len(held) == 3 * len(paths)


def test_a_tenth_is_held_out_and_new_demonstrations_do_not_move_a_trained_path_there():
    trained = set()
    for count in [*range(2, 60), 1000]:
        kept, held = split_episodes(episodes_of(range(count)))
        assert not trained & paths_of(held)
        trained |= paths_of(kept)
    assert 70 < len(paths_of(held)) < 130


def test_a_lone_path_is_trained_on_and_judged_on():
    assert split_episodes(episodes_of([1])) == (episodes_of([1]), episodes_of([1]))


def test_training_never_sees_the_episodes_that_judge(model, promoter):
    episodes, houses = promoter.training_data(model.settings)
    assert paths_of(model.episodes("train")) - paths_of(episodes) == paths_of(
        split_episodes(model.episodes("train"))[1]
    )
    assert houses is model.houses


def test_a_clearly_worse_bundle_is_not_swapped_in_and_the_previous_is_kept(model, promoter, tmp_path):
    folder, untrained = tmp_path / "kept", initial_weights(model.settings)
    assert promoter.offer(model.settings, untrained)
    first = read_bundle(folder)
    assert promoter.offer(model.settings, model.weights)
    assert not promoter.offer(model.settings, untrained)
    assert not promoter.offer(model.settings, model.weights)  # as after a restart
    assert (read_bundle(folder), read_bundle(folder / "previous")) == (read_bundle(model.bundle), first)


def test_a_tie_goes_to_the_newer_model_and_the_image_encoder_stays(model, promoter, tmp_path):
    old = read_bundle(model.bundle)
    write_bundle(tmp_path / "kept", Bundle(old.settings, {**old.graphs, IMAGE: b"the encoder"}))
    nudged = {**model.weights, "projection.bias": model.weights["projection.bias"] + 1e-6}
    assert promoter.offer(model.settings, nudged)
    assert read_bundle(tmp_path / "kept").graphs[IMAGE] == b"the encoder"


def test_a_damaged_bundle_is_replaced(model, promoter, tmp_path):
    shutil.copytree(model.bundle, tmp_path / "kept")
    next((tmp_path / "kept").glob("step-*")).write_bytes(b"cut")
    assert promoter.offer(model.settings, model.weights)
    assert read_bundle(tmp_path / "kept") == read_bundle(model.bundle)


def test_a_bundle_that_takes_other_features_is_left_alone(model, promoter, tmp_path):
    shutil.copytree(model.bundle, tmp_path / "kept")
    with pytest.raises(InputError, match="other features"):
        promoter.offer(changed(model.settings, {"features.kind": "image"}), model.weights)
    assert read_bundle(tmp_path / "kept") == read_bundle(model.bundle)


def test_with_no_evidence_the_old_bundle_stays(model, tmp_path):
    kept = shutil.copytree(model.bundle, tmp_path / "kept")
    with pytest.raises(InputError, match="nothing here can show"):
        BundlePromoter(kept, lambda _: ([], model.houses)).offer(
            model.settings, initial_weights(model.settings)
        )
    assert read_bundle(kept) == read_bundle(model.bundle)


def test_a_bundle_remembers_what_was_lost_since_the_best_one(model, promoter, tmp_path, monkeypatch):
    shutil.copytree(model.bundle, tmp_path / "kept")
    scores = iter([7, 10, 4, 7])  # of the new bundle and the old, in each of two offers
    monkeypatch.setattr(promotion, "on_demonstrations", lambda *_: (np.arange(10) < next(scores)).tolist())
    assert promoter.offer(model.settings, initial_weights(model.settings))
    assert not promoter.offer(model.settings, model.weights)


def test_the_held_out_score_is_that_of_the_bundle_in_use(model, promoter, tmp_path):
    assert promoter.in_use is None
    shutil.copytree(model.bundle, tmp_path / "kept")
    assert not promoter.offer(model.settings, initial_weights(model.settings))
    held = split_episodes(model.episodes("train"))[1]
    rate = run_episodes(Policy(model.bundle), GraphSimulator(model.houses.__getitem__), held).metrics["sr"]
    assert promoter.in_use[1:] == (round(rate / 100 * len(held)), len(held), True)
    assert promoter.in_use.exported_at == pytest.approx(
        (model.bundle / "manifest.json").stat().st_mtime, abs=60
    )
    lone = BundlePromoter(tmp_path / "kept", lambda _: (held[:1], model.houses))
    lone.offer(model.settings, initial_weights(model.settings))
    assert lone.in_use[1:3] == (0, 0)
