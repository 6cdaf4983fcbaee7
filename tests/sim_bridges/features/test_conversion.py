import base64
import gzip
import os
import signal
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest

from shared.errors import InputError
from sim_bridges.features.conversion import open_features

VIEWS = np.random.default_rng(0).random((3, 36, 4), np.float32)
NAMES = ["a", "b_1", "café"]
OPEN = """
import logging, os, pathlib, sys
from sim_bridges.features import conversion, store
logging.basicConfig(level=logging.INFO)
if "die" in sys.argv:
    store.StoreWriter.add = lambda *arguments: os.kill(os.getpid(), 9)
print(conversion.open_features(pathlib.Path(sys.argv[1])).views("my_lab", ["a"])[0][0, 0].item())
"""


def rows(views=VIEWS, names=NAMES, cell="{}"):
    return "".join(
        f"my_lab\t{name}\t640\t480\t60\t{cell.format(base64.b64encode(values.data).decode())}\n"
        for name, values in zip(names, views, strict=True)
    )


@pytest.fixture
def tsv(tmp_path):
    (tmp_path / "vues été.tsv").write_text(rows(), encoding="utf-8")
    return tmp_path / "vues été.tsv"


@pytest.mark.parametrize(
    "content",
    [
        rows().encode(),
        ("scanId\tviewpointId\timage_w\timage_h\tvfov\tfeatures\n\n" + rows()).encode("utf-8-sig"),
        ("scan\tviewpoint\tw\th\tvfov\tfeatures\tnote\n" + rows(cell="{}\tfine")).encode(),
        gzip.compress(rows(cell="b'{}'").replace("\n", "\r\n").replace("é", "e\u0301").encode()),
    ],
    ids=["plain", "header", "extra column", "gzip, CRLF, NFD and Python's bytes"],
)
def test_a_tsv_gives_its_exact_values(tsv, content):
    tsv.write_bytes(content)
    np.testing.assert_array_equal(open_features(tsv).views("my_lab", NAMES), VIEWS)


def test_hdf5_in_float64_gives_the_same_even_with_underscores_in_names(tmp_path):
    with h5py.File(tmp_path / "f.hdf5", "w") as file:
        for name, values in zip(NAMES, VIEWS, strict=True):
            file.create_dataset(f"my_lab_{name}", data=values.astype(np.float64), compression="gzip")
    np.testing.assert_array_equal(open_features(tmp_path / "f.hdf5").views("my_lab", NAMES), VIEWS)


def test_every_bad_line_of_a_tsv_is_named(tsv):
    narrow = rows(np.ones((1, 36, 2), np.float32), ["d"])
    tsv.write_text(rows() + narrow + rows(VIEWS[:1], ["a"]) + "a,b,c\n" + rows()[:101], encoding="utf-8")
    causes = ["line 4: .*the width is 2", "line 5: .*duplicate id", "line 6: .*tabs", "line 7: .*cut short"]
    with pytest.raises(InputError, match=".*\n.*".join(causes)):
        open_features(tsv)


def test_another_kind_of_file_gets_one_message_and_nothing_is_left_beside_it(tsv):
    tsv.write_text("not features\n" * 1000)
    with pytest.raises(InputError, match=r"line 1: .*a feature file is TSV, HDF5 or"):
        open_features(tsv)
    assert list(tsv.parent.iterdir()) == [tsv]


def test_bad_hdf5_is_refused(tmp_path):
    path = tmp_path / "f.hdf5"
    with h5py.File(path, "w") as file:
        file.create_dataset("s_huge", shape=(36, 2**32), dtype="f4", chunks=(1, 1024))
        file["s_link"] = h5py.ExternalLink(tmp_path / "other.hdf5", "/x")
    with pytest.raises(InputError, match=r"key s_huge: the shape.*\n.*key s_link: expected an array"):
        open_features(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged or cut short"):
        open_features(path)


def test_conversion_happens_once_and_again_after_a_change_or_damage(tsv):
    cache = tsv.with_name(f"{tsv.name}.edgenavi-cache")
    old, made = open_features(tsv), cache.stat().st_ino
    open_features(tsv)
    assert cache.stat().st_ino == made
    tsv.write_text(rows(VIEWS + 1), encoding="utf-8")
    os.utime(tsv, (1, 1))
    np.testing.assert_array_equal(open_features(tsv).views("my_lab", NAMES), VIEWS + 1)
    np.testing.assert_array_equal(old.views("my_lab", NAMES), VIEWS)
    cache.write_bytes(b"damaged")
    np.testing.assert_array_equal(open_features(tsv).views("my_lab", NAMES), VIEWS + 1)


def test_a_file_in_a_read_only_folder_is_cached_for_the_user(tsv, tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setattr(os, "access", lambda path, mode: path != tsv.parent)  # chmod does not bind root
    assert open_features(tsv).width == 4
    assert list(tsv.parent.iterdir()) == [tsv]
    assert len(list(cache.glob("edgenavi/*.edgenavi-cache"))) == 1


def test_after_a_kill_one_of_several_processes_converts_and_clears_up(tsv):
    command = [sys.executable, "-c", OPEN, tsv]
    assert subprocess.run([*command, "die"], capture_output=True).returncode == -signal.SIGKILL
    assert list(tsv.parent.glob("*.partial"))
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(3)]
    outputs = [process.communicate() for process in processes]
    assert [float(out) for out, _ in outputs] == [VIEWS[0, 0, 0]] * 3
    assert sum(b"converting" in log for _, log in outputs) == 1
    assert not list(tsv.parent.glob("*.partial"))


def test_memory_does_not_grow_with_the_file(tsv):
    names = [str(number) for number in range(100)]
    tsv.write_text(rows([np.ones((36, 2048), np.float32)] * 100, names))
    tracemalloc.start()
    total = sum(views.sum() for views in open_features(tsv).views("my_lab", names))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 100 * 36 * 2048
    assert peak < tsv.stat().st_size / 5
