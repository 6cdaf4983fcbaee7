import re
from pathlib import Path

import msgspec
import pytest

from edgenavi.cli.settings_options import SettingsFlags
from shared.errors import InputError
from shared.settings.choices import as_table, dotted_items, flatten, unflatten
from shared.settings.schema import Settings


def test_set_beats_a_flag_which_beats_the_file_which_beats_the_preset(tmp_path):
    config = tmp_path / "my settings.toml"
    config.write_text('preset = "paper"\nseed = 1\n[federation]\nrounds = 7\nper_round = 7\n')
    settings = SettingsFlags(config=config, rounds=8, seed=2, assignments=["seed=3"]).settings()
    assert (settings.agent_settings["model.hidden"], settings.federation.per_round) == (512, 7)
    assert (settings.federation.rounds, settings.seed) == (8, 3)


def test_a_file_may_have_a_byte_order_mark_crlf_and_numbers_as_strings(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_bytes(b'\xef\xbb\xbf[training]\r\n\r\nrate = "0.5"\r\n[federation]\r\nupload_bits = "8"\r\n')
    settings = SettingsFlags(config=config).settings()
    assert (settings.training.rate, settings.federation.upload_bits) == (0.5, 8)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("trainig.rate=1", "did you mean 'training.rate'"),
        ("training.rtae=1", "did you mean 'training.rate'"),
        ("rounds=3", "did you mean 'federation.rounds'"),
        ("preset=papr", "did you mean 'paper'"),
        ("federation.rounds=0", "federation.rounds cannot be '0': expected int >= 1"),
        ("training.rate=nan", "training.rate cannot be 'nan'"),
        ("model.hidden=33", "multiple of 2"),
        ("model.hidden", "KEY=VALUE"),
    ],
)
def test_a_wrong_choice_is_named_with_its_cause(assignment, message):
    with pytest.raises(InputError, match=re.escape(f"--set {assignment}: ") + ".*" + re.escape(message)):
        SettingsFlags(assignments=[assignment]).settings()


def test_a_broken_file_is_named_with_its_line(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("seed = 1\nrounds 3\n")
    with pytest.raises(InputError, match=r"settings\.toml: not valid TOML.*line 2"):
        SettingsFlags(config=config).settings()


def test_an_agents_keys_are_stored_in_their_sections_and_read_back():
    settings = SettingsFlags(preset="paper").settings()
    table = as_table(settings)
    assert (table["model"]["hidden"], table["options"]) == (512, {}) and "agent_settings" not in table
    assert (table["training"]["a2c_weight"], table["training"]["epochs"]) == (1, 5)
    assert unflatten(dict(dotted_items(table))) == settings


@pytest.mark.parametrize(
    "own",
    [
        {"training.rate": 1},
        {"privacy.noise": 0},
        {"seed.x": 1},
        {"model.a.b": 1},
        {"model.file": "/etc"},
        {f"model.key{number}": 1 for number in range(101)},
    ],
)
def test_an_agents_settings_from_the_network_are_bounded_and_hide_no_shared_key(own):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"agent_settings": own}, Settings)


def test_the_manual_gives_every_setting_with_the_value_of_each_preset():
    page = Path(__file__).parents[3].joinpath("docs/settings.md").read_text()
    rows = {key: rest for key, *rest in re.findall(r"^\| `([\w.]+)` \|(.*?)\|(.*?)\|", page, re.MULTILINE)}
    assert set(rows) == set(flatten(SettingsFlags().settings()))
    del rows["privacy.keyholders"]  # a list, which no `--set` can give
    for column, preset in enumerate(("edge", "paper")):
        written = [f"{key}={(cells[column].strip() or cells[0].strip())}" for key, cells in rows.items()]
        assert SettingsFlags(assignments=written).settings() == SettingsFlags(preset=preset).settings()
