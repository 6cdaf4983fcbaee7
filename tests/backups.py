"""Backs a folder up and restores it with the tools that operators use."""

import shutil
import subprocess

import pytest

from tests.brokers import wait_until

# Commands, run beside the folder $F, and whether what is newer in it survives.
RESTORES = {
    "cp over it": ("cp -a backup/. $F", True),
    "tar over it": ("tar -C backup -c . | tar -C $F -x", True),
    "rsync over it": ("rsync -ac backup/ $F", True),
    "one file": ("cp -p backup/$FILE $F/$FILE", True),
    "cp without dates": ("cp -r backup/. $F", False),
    "rsync --delete": ("rsync -ac --delete backup/ $F", False),
    "cp in its place": ("rm -r $F && cp -a backup $F", False),
    "mv in its place": ("rm -r $F && mv backup $F", False),
}


def let_time_pass(folder):
    """File times move in steps of some milliseconds, and no operator is that quick."""
    probe = folder.parent / "probe"
    probe.touch()
    before = probe.stat().st_ctime_ns
    wait_until(lambda: probe.touch() or probe.stat().st_ctime_ns > before)


def shell(folder, command, file=""):
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"{program} is not installed")
    let_time_pass(folder)
    script = f"F={folder.name} FILE={file}; {command}"
    subprocess.run(["sh", "-ec", script], cwd=folder.parent, check=True)
    let_time_pass(folder)


def back_up(folder):
    shell(folder, "cp -a $F backup")


def warnings_in(caplog):
    """Those since the last call."""
    found = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    caplog.clear()
    return found
