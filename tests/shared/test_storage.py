import errno
import os

import numpy as np
import pytest
import safetensors.numpy

from shared.errors import StorageError
from shared.storage import lock_folder, write_atomically
from shared.stored_files import read_tensors, write_tensors

TENSORS = {
    "bytes": np.arange(3, dtype=np.uint8),
    "halves": np.array([0.5, -65504], np.float16),
    "flags": np.array([True, False]),
    "empty": np.zeros(0, np.uint8),
    "scalar": np.array(7, np.int64),
    "transposed": np.arange(6, dtype=np.float32).reshape(2, 3).T,
}


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(StorageError, match="file: cannot be written: No space left"):
        write_atomically(tmp_path / "file", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with lock_folder(tmp_path), pytest.raises(StorageError, match="in use"), lock_folder(tmp_path):
        pass
    with lock_folder(tmp_path):
        pass


def test_a_tensor_file_is_read_back_by_us_and_by_the_safetensors_library(tmp_path):
    write_tensors(tmp_path / "file", TENSORS, '{"é": 1}')
    ours, header = read_tensors(tmp_path / "file", "")
    assert header == '{"é": 1}'
    for found in (ours, safetensors.numpy.load_file(tmp_path / "file")):
        assert found.keys() == TENSORS.keys()
        for name, tensor in TENSORS.items():
            np.testing.assert_array_equal(found[name], tensor, strict=True)


def test_no_flipped_bit_or_truncation_of_a_tensor_file_goes_unnoticed(tmp_path):
    path = tmp_path / "file"
    write_tensors(path, TENSORS, '{"round": 1}')
    sound = path.read_bytes()
    version_digit = sound.index(b'"version":"1"') + 11
    for at in set(range(len(sound))) - {version_digit}:
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(StorageError, match=r"is damaged .*; the remedy"):
                read_tensors(path, "the remedy")


def test_a_tensor_file_from_a_later_release_is_refused(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "file", {"version": "3"})
    with pytest.raises(StorageError, match=r"format version 3.*upgrade"):
        read_tensors(tmp_path / "file", "")
