import numpy as np
import pytest

from shared.errors import InputError, StorageError
from sim_bridges.features.store import FeatureStore, write_store
from tests.sim_bridges.data.folders import SAMPLES

SAMPLE = SAMPLES / "features-v1/lab.features"


def test_the_stored_sample_opens():
    store = FeatureStore(SAMPLE)
    assert (store.width, store.encoder, store.encoder_name) == (2, "0123abcd", "sample")
    np.testing.assert_array_equal(store.views("lab", ["café"])[0], np.arange(72).reshape(36, 2) + 200)


@pytest.mark.parametrize(
    ("viewpoint", "views", "cause"),
    [
        ("a", np.ones((36, 3)), "duplicate id"),
        ("b", np.ones((36, 4)), "the width is 4, and before it was 3"),
        ("b", np.ones((12, 3)), "the shape is"),
        ("b", np.full((36, 3), 1e300), "not finite"),
        ("", np.ones((36, 3)), "no name"),
    ],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, viewpoint, views, cause):
    (tmp_path / "f").write_text("old")
    with pytest.raises(InputError, match=cause), write_store(tmp_path / "f") as store:
        store.add("s", "a", np.ones((36, 3)))
        store.add("s", viewpoint, views)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:16] + b"\2" + data[17:], "version 2 feature store needs a newer edgenavi"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data[:20], "damaged"),
        (lambda data: data.replace(b'"office":3', b'"office":4'), "damaged"),
        (lambda data: data.replace(b'"width":2', b'"width":0'), "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused(tmp_path, change, cause):
    (tmp_path / "f").write_bytes(change(SAMPLE.read_bytes()))
    with pytest.raises(StorageError, match=cause):
        FeatureStore(tmp_path / "f")


def test_unknown_fields_of_the_index_are_ignored(tmp_path):
    (tmp_path / "f").write_bytes(SAMPLE.read_bytes().replace(b'"source"', b'"future"'))
    assert FeatureStore(tmp_path / "f").width == 2
