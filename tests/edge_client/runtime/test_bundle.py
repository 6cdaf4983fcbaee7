import errno
import json
import threading
from pathlib import Path

import pytest

from edge_client.runtime.bundle import MANIFEST, Bundle, read_bundle, write_bundle
from edge_client.runtime.policy import Policy
from shared.errors import InputError, StorageError
from shared.settings.choices import changed
from shared.settings.schema import Settings

SETTINGS = changed(Settings(), {"model.hidden": 8})
OLD = Bundle(SETTINGS, {"encode": b"old encode", "step": b"old step"})
NEW = Bundle(SETTINGS, {"encode": b"new encode", "step": b"new step", "image": b"new image"}, int8=True)


@pytest.fixture
def folder(tmp_path):
    write_bundle(tmp_path / "my bundle é", OLD)
    return tmp_path / "my bundle é"


def edit(folder, **changes):
    (folder / MANIFEST).write_text(json.dumps(json.loads((folder / MANIFEST).read_text()) | changes))


def test_a_new_bundle_replaces_the_old_graphs_and_no_other_file(folder):
    (folder / "mine.onnx").write_text("the user's")
    write_bundle(folder, NEW)
    assert read_bundle(folder) == NEW
    assert {file.read_bytes() for file in folder.glob("*.onnx")} == {*NEW.graphs.values(), b"the user's"}


@pytest.mark.parametrize("writes", range(4))
def test_a_disk_that_fills_at_any_write_leaves_the_old_bundle(folder, monkeypatch, writes):
    replace, left = Path.replace, iter(range(writes))

    def replace_until_full(*paths):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(*paths)

    monkeypatch.setattr(Path, "replace", replace_until_full)
    with pytest.raises(StorageError, match="No space left"):
        write_bundle(folder, NEW)
    assert read_bundle(folder) == OLD


def test_a_reader_gets_a_whole_bundle_while_a_writer_swaps_them(folder):
    writer = threading.Thread(target=lambda: [write_bundle(folder, each) for each in [NEW, OLD] * 15])
    writer.start()
    while writer.is_alive():
        assert read_bundle(folder) in (OLD, NEW)


def test_a_manifest_names_its_agent_and_holds_no_setting_of_training(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    assert (manifest["version"], manifest["agent"], manifest["model"]) == (2, "envdrop", {"hidden": 8})
    assert not manifest.keys() & {"training", "personal", "federation", "privacy"}


def test_unknown_fields_are_ignored(folder):
    edit(folder, later={"a": 1})
    assert read_bundle(folder) == OLD


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3, "graphs": "another shape"}, "format version 3.*upgrade edgenavi"),
        ({"words": {"landmarks": "sofa", "directions": "left"}}, "word list"),
        ({"graphs": {}}, "does not name the graphs"),
        ({"graphs": {"step": {"file": "../step-0123456789ab.onnx", "sha256": ""}}}, "is damaged"),
        ({"model": {"hidden": -1}}, r"is damaged.*model\.hidden"),
        ({"model": {"depth": 2}}, r"no setting 'model\.depth'.*newer edgenavi"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(StorageError, match=message):
        read_bundle(folder)


@pytest.mark.parametrize("pattern", ["step-*", MANIFEST])
def test_a_file_that_was_cut_short_is_named(folder, pattern):
    file = next(folder.glob(pattern))
    file.write_bytes(file.read_bytes()[:5])
    with pytest.raises(StorageError, match=f"{file.name}: is damaged"):
        read_bundle(folder)


def test_a_graph_that_onnx_runtime_cannot_load_is_a_clear_error(folder):
    with pytest.raises(StorageError, match="cannot load a graph"):
        Policy(folder)


def test_another_programs_folder_is_neither_read_nor_overwritten(tmp_path):
    (tmp_path / MANIFEST).write_text('{"name": "a web app"}')
    with pytest.raises(InputError, match="is not a bundle"):
        read_bundle(tmp_path)
    with pytest.raises(InputError, match="not a bundle's"):
        write_bundle(tmp_path, OLD)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"name": "a web app"}']
