import itertools
import os
from pathlib import Path

import pytest

from shared.restores import RECORDS, accept_folder, changing, check_folder
from shared.storage import write_atomically


class Kill(BaseException):
    pass


def start(folder):
    happened = check_folder(folder, ["pins"]).describe()
    accept_folder(folder, ["pins"])
    return happened


def pin(folder, text):
    with changing(folder, "pins"):
        write_atomically(folder / "pins", text)


def test_no_kill_is_taken_for_a_restore(tmp_path):
    for fatal in itertools.count():
        folder, steps = tmp_path / str(fatal), itertools.count()
        folder.mkdir()

        def or_die(step, steps=steps, fatal=fatal):
            def call(*arguments, **options):
                if next(steps) == fatal:
                    raise Kill
                return step(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", or_die(lambda _: None))
            for name in ("replace", "touch", "unlink"):
                patch.setattr(Path, name, or_die(getattr(Path, name)))
            try:
                start(folder), pin(folder, b"one"), pin(folder, b"two")
                break
            except Kill:
                assert start(folder) == start(folder) == ""
                pin(folder, b"three")
                assert start(folder) == "" and len(list((folder / RECORDS).iterdir())) == 2
    assert fatal > 30


def test_our_own_write_hides_no_change_to_another_file(tmp_path):
    accept_folder(tmp_path, ["pins", "budget"])
    (tmp_path / "budget").write_text("edited")
    pin(tmp_path, b"one")
    assert check_folder(tmp_path, []).changed == ["budget"]


def test_a_damaged_record_counts_as_none(tmp_path):
    start(tmp_path), pin(tmp_path, b"one")
    next((tmp_path / RECORDS).glob("*.json")).write_text("{")
    assert "restored" in start(tmp_path) and start(tmp_path) == ""
    assert (tmp_path / "pins").read_bytes() == b"one"
