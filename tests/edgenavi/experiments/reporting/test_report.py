import json
import subprocess
import sys

import pytest

from edgenavi.experiments.reporting.report import write_page
from edgenavi.experiments.simulation.summary import read_summary, write_summary
from shared.errors import InputError
from tests.edgenavi.experiments.reporting.pages import parse
from tests.edgenavi.experiments.reporting.runs import summary, write_simulation

PLAIN_INSTALL = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "matplotlib", "tensorboardX", "distributed"]))
from edgenavi.cli.main import main
main()
"""


def in_plain_install(*arguments):
    command = [sys.executable, "-c", PLAIN_INSTALL, "report", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_plain_install_writes_the_page_and_names_the_extra_for_events(tmp_path, houses):
    run, out = write_simulation(tmp_path / "run", houses), tmp_path / "new folder" / "page.html"
    done = in_plain_install(run, "--out", out, "--json")
    assert json.loads(done.stdout) == {"page": str(out)}, done.stderr
    assert len(list(parse(out).iter("blockquote"))) == 12
    done = in_plain_install(run, "--tensorboard", tmp_path / "events")
    assert done.returncode == 3 and "'tensorboard' extra" in done.stderr


def test_the_command_must_be_told_what_to_write(cli, tmp_path):
    assert "--out FILE" in cli("report", tmp_path, code=2).stderr


def test_what_is_not_a_run_or_a_finished_comparison_is_explained(tmp_path):
    out = tmp_path / "report.html"
    with pytest.raises(InputError, match="absent: is not a folder"):
        write_page(tmp_path / "absent", out)
    with pytest.raises(InputError, match="neither a run nor a comparison"):
        write_page(tmp_path, out)
    write_summary(tmp_path / "fedavg/seed-0", summary())
    with pytest.raises(InputError, match=r"no table yet.*fedavg/seed-0"):
        write_page(tmp_path, out)
    assert not out.exists()


def test_a_page_replaces_only_a_page(tmp_path):
    write_summary(tmp_path, summary())
    with pytest.raises(InputError, match="is not an HTML page"):
        write_page(tmp_path, tmp_path / "summary.json")
    with pytest.raises(InputError, match="is a folder"):
        write_page(tmp_path, tmp_path)
    assert read_summary(tmp_path) == summary()
    for _ in range(2):
        write_page(tmp_path, tmp_path / "page")
    assert parse(tmp_path / "page").tag == "html"
