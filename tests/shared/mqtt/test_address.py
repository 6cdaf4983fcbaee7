import pytest

from shared.errors import InputError
from shared.mqtt.address import Address


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("mqtt://broker", Address("broker", 1883)),
        ("mqtts://broker/", Address("broker", 8883, tls=True)),
        (" MQTT://10.0.0.2:99\n", Address("10.0.0.2", 99)),
        ("mqtts://[::1]:1", Address("::1", 1, tls=True)),
    ],
)
def test_a_url_gives_host_port_and_tls_and_prints_back(url, address):
    assert Address.parse(url) == address == Address.parse(str(address))


@pytest.mark.parametrize(
    "url",
    ["", "broker:1883", "http://b", "mqtt://", "mqtt://b:x", "mqtt://b:0", "mqtt://b:70000", "mqtt://a..b"],
)
def test_a_wrong_url_is_refused_with_an_example(url):
    with pytest.raises(InputError, match="such as mqtt://host:1883"):
        Address.parse(url)


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="--credentials") as refusal:
        Address.parse("mqtt://robot:hunter2@broker")
    assert "hunter2" not in str(refusal.value)
