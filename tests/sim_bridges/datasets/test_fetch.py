import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import pytest

from shared.errors import EdgenaviError, InputError
from sim_bridges.datasets import fetch as fetching
from sim_bridges.datasets.fetch import Pinned, fetch, r2r_files

CONTENT = Random(0).randbytes(200_000)
FILE = Pinned("sub/a.json", "commit/a.json", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        if self.path not in server.files or server.failures:
            self.send_error(server.failures.pop() if server.failures else 404)
            return
        body = server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.cuts.pop() if server.cuts else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetching, "_PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {"/commit/a.json": CONTENT}
        server.asked, server.failures, server.cuts = [], [], []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def run(folder, server):
    progress = []
    return fetch(folder, [FILE], server.url, progress.append), progress


def test_a_failed_or_cut_download_is_tried_again_and_a_second_run_asks_nothing(tmp_path, server):
    server.cuts, server.failures = [80_000], [503]
    assert run(tmp_path, server) == (1, [0, 1])
    assert run(tmp_path, server) == (0, [1])
    assert len(server.asked) == 3
    assert [file.read_bytes() for file in (tmp_path / "sub").iterdir()] == [CONTENT]


def test_a_run_that_failed_resumes_with_the_files_that_it_lacks(tmp_path, server):
    files, progress = [FILE, FILE._replace(name="b.json", address="commit/b.json")], []
    with pytest.raises(EdgenaviError, match="404"):
        fetch(tmp_path, files, server.url, progress.append)
    server.files["/commit/b.json"] = CONTENT
    assert fetch(tmp_path, files, server.url, progress.append) == 1
    assert server.asked == ["/commit/a.json", "/commit/b.json", "/commit/b.json"]
    assert progress == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"files": {"/commit/a.json": CONTENT[::-1]}}, "SHA-256 is not the pinned one"),
        ({"files": {}}, "answers 404"),
        ({"failures": [500] * 9}, "answers 500.*again to resume"),
        ({"cuts": [100] * 9}, "ends early"),
    ],
)
def test_a_file_that_does_not_arrive_intact_never_gets_its_name(tmp_path, server, fault, cause):
    vars(server).update(fault)
    with pytest.raises(EdgenaviError, match=cause):
        run(tmp_path, server)
    assert not (tmp_path / FILE.name).exists()


def test_a_users_own_file_is_never_overwritten(tmp_path, server):
    (tmp_path / "sub").mkdir()
    (tmp_path / FILE.name).write_text("edited")
    with pytest.raises(InputError, match="differs from the pinned file"):
        run(tmp_path, server)
    assert (tmp_path / FILE.name).read_text() == "edited"


def test_nothing_is_asked_for_until_the_terms_are_accepted(cli, tmp_path, server):
    done = cli("data", "fetch", tmp_path / "r2r", "--mirror", server.url, input="", code=2)
    assert "--accept-terms" in done.stderr and fetching.TERMS in done.stderr
    assert not server.asked and not (tmp_path / "r2r").exists()


@pytest.mark.parametrize(("answer", "code", "requests"), [(b"\n", 2, 0), (b"y\n", 1, 1)])
def test_a_terminal_is_asked_and_only_yes_accepts(cli, tmp_path, server, answer, code, requests):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    done = cli("data", "fetch", tmp_path, "--mirror", server.url, stdin=terminal, code=code)
    os.close(keyboard)
    os.close(terminal)
    assert "Do you accept" in done.stderr and len(server.asked) == requests


def test_the_command_rebuilds_the_real_folder_from_a_mirror(cli, tmp_path, server, real_data):
    real = {str(f.relative_to(real_data / "r2r")): f.read_bytes() for f in (real_data / "r2r").rglob("*.*")}
    server.files = {f"/{file.address}": real[file.name] for file in r2r_files()}
    done = cli("data", "fetch", tmp_path, "--mirror", server.url, "--accept-terms", "--json")
    assert json.loads(done.stdout) == {"files": 185, "downloaded": 185, "bytes": sum(map(len, real.values()))}
    assert all((tmp_path / name).read_bytes() == content for name, content in real.items())
