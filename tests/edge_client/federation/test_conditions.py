from datetime import time

import pytest

from edge_client.federation.conditions import Availability, parse_hours
from shared.errors import InputError


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        ("22:00-06:30", ["22:00", "00:00", "06:29"], ["06:30", "21:59", "12:00"]),
        ("1-2, 12:15 \N{EN DASH} 13", ["01:30", "12:15"], ["02:00", "12:14", "13:00"]),
        ("18-24", ["23:59"], ["00:00"]),
        ("0-24", ["00:00", "23:59"], []),
    ],
)
def test_hours_may_cross_midnight_and_be_several(hours, inside, outside):
    spans = parse_hours(hours)
    assert [
        t for t in inside + outside if any(span.contains(time.fromisoformat(t)) for span in spans)
    ] == inside


@pytest.mark.parametrize("hours", ["", "22", "25-3", "1:60-3", "5-5", "night", "1-2,"])
def test_text_that_is_not_a_span_of_the_day_is_refused(hours):
    with pytest.raises(InputError, match="such as 22:00-06:30"):
        parse_hours(hours)


def test_a_robot_may_train_while_its_command_says_so(tmp_path):
    docked = Availability("0-24", f"test -e '{tmp_path}/on the dock'")
    assert not docked.may_train()
    (tmp_path / "on the dock").touch()
    assert docked.may_train()


def test_a_mistyped_command_is_refused_and_one_that_hangs_prevents_training(monkeypatch, caplog):
    with pytest.raises(InputError, match="cannot find or run"):
        Availability(command="no-such-command-anywhere")
    monkeypatch.setattr("edge_client.federation.conditions.COMMAND_SECONDS", 0.05)
    hanging = Availability(command="sleep 600")
    assert not hanging.may_train() and not hanging.may_train()
    assert caplog.text.count("did not end in time") == 1
