import json
import os

import pytest

from edgenavi.doctor.installation import check_extras, check_in_subprocess, check_runtime


@pytest.mark.parametrize(
    ("body", "ok", "detail"),
    [
        ("print('noise', end=''); return 'version 1'", True, "version 1"),
        ("raise MissingError('install it')", False, "install it"),
        ("print('no EGL', flush=True); os._exit(1)", False, "it crashed (exit code 1): no EGL"),
        ("os.kill(os.getpid(), 9)", False, "it crashed (Killed"),
    ],
)
def test_a_probe_is_reported_however_it_ends(tmp_path, monkeypatch, body, ok, detail):
    source = f"import os\nfrom shared.errors import MissingError\ndef probe(): {body}"
    (tmp_path / "stand_in.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    finding = check_in_subprocess("sim", "stand_in")
    assert finding.ok == ok
    assert finding.detail.startswith(detail)


def test_an_absent_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr("importlib.metadata.requires", lambda _: ["numpy", "not-here>=1; extra == 'plot'"])
    [finding] = check_extras()
    assert not finding.ok
    assert 'pip install ".[plot]"' in finding.detail


def test_each_extra_is_judged_by_its_own_packages(monkeypatch):
    wanted = ["dp-accounting>=0.6; extra == 'privacy'", "networkx>=3.2; extra == 'site'"]
    wanted += [f"{name}; extra == 'survey'" for name in ("networkx>=3.2", "not-here>=0.11")]
    monkeypatch.setattr("importlib.metadata.requires", lambda _: wanted)
    privacy, site, survey = check_extras()
    assert privacy.ok and privacy.detail.startswith("dp-accounting ")
    assert site.ok and not survey.ok
    assert survey.detail.startswith('lacks not-here: run `pip install ".[survey]"`')


def test_the_command_lists_extras_and_simulators(cli):
    checks = {check["check"]: check for check in json.loads(cli("doctor", "--json").stdout)["checks"]}
    assert "torch" in checks["train"]["detail"]
    assert {"mattersim", "habitat"} <= checks.keys()


@pytest.mark.parametrize(
    ("source", "detail"),
    [
        ("raise ImportError('no libcudnn')", "does not load (no libcudnn)"),
        ("import os; os._exit(132)", "crashed"),
    ],
)
def test_a_broken_onnx_runtime_is_found(tmp_path, monkeypatch, source, detail):
    (tmp_path / "onnxruntime.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    finding = check_runtime()
    assert not finding.ok
    assert detail in finding.detail


def test_a_sound_onnx_runtime_runs_a_graph():
    assert check_runtime().detail.endswith("runs a graph on CPUExecutionProvider")


def test_the_command_fails_on_a_broken_onnx_runtime(cli, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('no libcudnn')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert json.loads(cli("doctor", "--json", code=3).stdout)["fault"] == "onnxruntime"
