import http.client
import socket
from urllib.parse import urlsplit

import pytest

from edgenavi.console.server import Listening
from tests.edgenavi.console.in_browser import running_console
from tests.edgenavi.console.in_process import TOKEN, app_for, contents

RENAME = {"edit": "name", "label": "", "waypoint": "a", "name": "theirs"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "my_robot:8750", "Origin": "http://other_robot:8750"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_can_neither_read_nor_change_anything(folder, tab, headers):
    before, headers = contents(folder), headers | {"If-Match": tab.site["version"]}
    rules = [
        rule for rule in tab.app.url_map.iter_rules() if rule.rule.startswith("/api/") and not rule.arguments
    ]
    for rule in rules:
        for method in rule.methods:
            response = tab.client.open(rule.rule, method=method, headers=headers, json=RENAME)
            assert response.status_code == 403 and "Access-Control-Allow-Origin" not in response.headers
    assert len(rules) > 5 and contents(folder) == before


@pytest.mark.parametrize("host", ["localhost:8750", "127.0.0.1:9000", "[::1]:8750", "my_robot.lan:8750"])
def test_the_page_is_served_at_any_address_and_cannot_be_framed(tab, host):
    response = tab.client.get("/", headers={"Host": host, "Sec-Fetch-Site": "cross-site"})
    assert (
        response.status_code == 200
        and "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    )
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert tab.client.post("/api/edit", json=RENAME, headers=headers).status_code == 428
    assert tab.client.post(
        "/api/edit", json=RENAME, headers=headers | {"If-Match": tab.site["version"]}
    ).json["site"]


def test_a_token_is_needed_for_everything_and_a_cookie_then_takes_its_place(folder):
    client = app_for(folder).test_client()
    for path in [
        "/",
        "/static/main.js",
        "/api/site",
        "/api/v1/jobs",
        "/api/v1/openapi.json",
        "/?token=wrong",
        "/?token=é",
        f"/api/site?token={TOKEN}",
    ]:
        assert client.get(path).status_code == 401
    assert client.get("/api/site", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    entry = client.get(f"/?token={TOKEN}")
    assert entry.location == "/" and "HttpOnly" in entry.headers["Set-Cookie"]
    assert client.get("/api/site").status_code == 200
    assert client.post("/api/training/start", headers={"Origin": "http://localhost:3000"}).status_code == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_every_address_gets_a_new_token(host):
    first, second = (Listening.at(host, 0, None).token for _ in range(2))
    assert len(first) >= 32 and first != second


def test_the_command_prints_an_address_that_holds_its_token(folder):
    with running_console("--data", folder, "--token", TOKEN) as console:
        address = urlsplit(console.url)
        for path, status in [("/api/site", 401), (f"/?{address.query}", 302)]:
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("GET", path)
            assert connection.getresponse().status == status
    assert address.hostname == "127.0.0.1"


def test_a_port_that_is_taken_and_a_short_token_are_explained(folder, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("console", "--data", folder, "--port", taken.getsockname()[1], code=2).stderr
    assert "16 characters" in cli("console", "--data", folder, "--token", "1234", code=2).stderr
