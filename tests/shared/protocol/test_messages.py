import json
import random
import zlib

import pytest

from shared.mqtt.topics import Topics
from shared.protocol.messages import (
    Blob,
    Chunk,
    Invite,
    MalformedError,
    Offer,
    Receipt,
    Report,
    Want,
    encode_message,
    parse_from_client,
    parse_from_coordinator,
)
from shared.protocol.transfer import CHUNK_BYTES
from shared.settings.schema import Settings

RUN, SHA = "0123456789abcdef", "f" * 64
HEAD = {"protocol": 3, "run": RUN, "round": 3}
OFFER = {"update": {"sha256": SHA, "size": 9}, "episodes": 4}
REPORT = {"type": "report", **HEAD, "ticket": 5, "activity": "uploading", "offer": OFFER, "problem": ""}
REPORT |= {"revision": "", "health": {}, "outlived": None}


def test_a_report_and_a_chunk_look_as_documented():
    report = Report(run=RUN, round=3, ticket=5, activity="uploading", offer=Offer(Blob(SHA, 9), 4))
    assert json.loads(encode_message(report)) == REPORT
    chunk = Chunk(run=RUN, round=3, sha256=SHA, offset=2, data=b"\n\x00\n")
    line, _, body = encode_message(chunk).partition(b"\n")
    assert json.loads(line) == {
        "type": "chunk",
        **HEAD,
        "sha256": SHA,
        "offset": 2,
        "crc32": zlib.crc32(body),
    }
    assert parse_from_client(encode_message(chunk)).data == body == chunk.data


def test_unknown_fields_are_ignored():
    later = REPORT | {"battery": [1, {"a": 2}], "offer": OFFER | {"zip": True}}
    assert parse_from_client(json.dumps(later).encode()) == parse_from_client(json.dumps(REPORT).encode())


def test_the_largest_chunk_fits_128_kb_with_the_longest_topic():
    chunk = Chunk(run=RUN, round=2**53, sha256=SHA, offset=2**53, data=bytes(CHUNK_BYTES))
    assert len(encode_message(chunk)) + len(Topics("f" * 200).to_client("n" * 200)) + 10 < 128_000


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (json.dumps(REPORT | {"protocol": 4, "type": "new"}), "protocol 4"),
        (json.dumps(REPORT | {"run": "../../../../etc/"}), "run"),
        (json.dumps(REPORT | {"run": RUN + "\n"}), "run"),
        (json.dumps(REPORT | {"round": -1}), "round"),
        (json.dumps(REPORT | {"type": "invite"}), "invite"),
        (json.dumps({"type": "want", **HEAD, "sha256": SHA, "spans": [[0, 1]] * 9}), "spans"),
        (json.dumps({"type": "chunk", **HEAD, "sha256": SHA, "offset": 0, "crc32": 1}) + "\nx", "checksum"),
        ('{"x":' + "[" * 8000 + "]" * 8000 + "}", "not understood"),
        (" " * 20_000, "header is over"),
        ("{}\n" + "x" * 490_000, "over the limit"),
        ("", "not understood"),
    ],
    ids=range(11),
)
def test_a_malformed_message_is_refused_with_a_reason(payload, reason):
    with pytest.raises(MalformedError, match=reason):
        parse_from_client(payload.encode())


def test_garbled_messages_raise_nothing_but_malformed_and_the_reason_is_printable():
    rng, refused = random.Random(0), 0
    invite = Invite(run=RUN, ticket=1, settings=Settings(), model=Blob(SHA, 5), included=0)
    others = Receipt(ticket=1), Want(sha256=SHA, spans=((0, 1),)), Chunk(sha256=SHA, offset=0, data=b"abc")
    seeds = [json.dumps(REPORT).encode(), *map(encode_message, (invite, *others))]
    for _ in range(10_000):
        payload = bytearray(rng.choice(seeds))
        at = rng.randrange(len(payload))
        payload[at : at + rng.randrange(3)] = rng.choice(
            [rng.randbytes(1), b"9" * 30, b"-", b"1e999", b"\\ud800"]
        )
        for parse in (parse_from_client, parse_from_coordinator):
            try:
                parse(bytes(payload))
            except MalformedError as error:
                assert str(error).isprintable()
                refused += 1
    assert 10_000 < refused < 20_000
