import numpy as np
import pytest

from shared.errors import InputError
from shared.navigation.words import caption_column
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import describe_features, load_house
from sim_bridges.features.store import write_store
from tests.sim_bridges.data.folders import SAMPLES

FOLDER = DataFolder(SAMPLES / "own-building-v1")
FILE = SAMPLES / "features-v1/lab.features"


def test_views_follow_the_graphs_order_for_each_kind():
    captions = load_house(FOLDER, "lab", features := describe_features("captions"), None)
    fridge = [views[:, caption_column("fridge", features.width)] for views in captions.views]
    assert [column.any() for column in fridge] == [False, False, True, False]
    assert fridge[2].argmax() == 12 + 3
    images = load_house(FOLDER, "lab", describe_features(str(FILE)), FILE)
    assert [views[0, 0] for views in images.views] == [0, 100, 200, 300]
    blind = load_house(FOLDER, "lab", FeatureSettings(kind="none", width=5), None)
    np.testing.assert_array_equal(blind.views, np.zeros((4, 36, 5)))


def test_appended_class_logits_are_left_out(tmp_path):
    with write_store(tmp_path / "f") as store:
        for viewpoint in FOLDER.graph("lab").viewpoints:
            store.add("lab", viewpoint, np.tile(np.arange(1768), (36, 1)))
    features = describe_features(str(tmp_path / "f"))
    assert features == FeatureSettings(kind="image", width=768)
    np.testing.assert_array_equal(load_house(FOLDER, "lab", features, tmp_path / "f").views[0][0], range(768))


@pytest.mark.parametrize(
    ("features", "file", "cause"),
    [
        (FeatureSettings(kind="image", width=3), FILE, "2 wide, and this model takes 3"),
        (FeatureSettings(kind="image", width=2, encoder="ffff"), FILE, "encoder 'sample'.*another"),
        (FeatureSettings(kind="image", width=2), None, "needs a file of 2-wide"),
        (FeatureSettings(kind="image", width=2), SAMPLES / "absent", "cannot be read"),
        (FeatureSettings(kind="captions"), FILE, "takes no image features"),
    ],
)
def test_features_that_the_model_does_not_take_are_refused(features, file, cause):
    with pytest.raises(InputError, match=cause):
        load_house(FOLDER, "lab", features, file)


def test_viewpoints_without_features_are_named(tmp_path):
    with write_store(tmp_path / "f") as store:
        store.add("lab", "dock", np.ones((36, 2)))
    with pytest.raises(InputError, match="3 of 4 viewpoints have no features: hall, café, office"):
        load_house(FOLDER, "lab", FeatureSettings(kind="image", width=2), tmp_path / "f")
