import json
from pathlib import Path

import pytest

from shared.errors import InputError
from shared.records import Problems, Record, read_records

VALUES = [{"a": 1, "b": ["x\u2028y"]}, {"a": 2}]


def read(tmp_path, text):
    (tmp_path / "f.json").write_text(text, encoding="utf-8")
    problems = Problems()
    return [record.value for record in read_records(tmp_path / "f.json", problems)], problems


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(VALUES),
        "\n\n" + json.dumps(VALUES, indent=2),
        "\n \n".join(json.dumps(value, ensure_ascii=False) for value in VALUES),
        "".join(json.dumps(value, indent=2) for value in VALUES),
        "".join(f"\ufeff{json.dumps([value])}\n" for value in VALUES),
    ],
    ids=["array", "indented", "lines", "indented objects", "joined files"],
)
def test_records_are_the_same_in_any_arrangement(tmp_path, text):
    assert read(tmp_path, text) == (VALUES, [])


def test_a_bad_line_hides_no_other_line(tmp_path):
    values, problems = read(tmp_path, '{"a": 1}\n{"a": oops}\n\n{"a": 2}\n{"a": "unfini')
    assert values == [{"a": 1}, {"a": 2}]
    assert [problem.split(": ")[1] for problem in problems] == ["line 2, column 7", "line 5, column 7"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n[\n1,\n2", "line 4, column 2: not valid JSON: it is cut short"),
        ("[1, 2,]", "comma"),
        ("// rooms\n[]", "JSON has no comments"),
        ('{"a": 1, "a": 2}', "the key 'a' twice"),
        ("[" * 100_000, "nested"),
        ("[" + "9" * 100_000 + "]", "digits"),
    ],
    ids=range(6),
)
def test_broken_json_is_one_problem_with_its_cause(tmp_path, text, cause):
    values, [problem] = read(tmp_path, text)
    assert not values and "f.json: " in problem and cause in problem


@pytest.mark.parametrize(
    ("kind", "spellings", "meaning", "wrong"),
    [
        (Record.as_name, [7, 7.0, "7", " 7 "], "7", [7.5, True, "", [7], "x" * 201, float("inf")]),
        (Record.as_name, ["caf\u00e9", "cafe\u0301"], "caf\u00e9", ["\ud800"]),
        (Record.as_number, [1.5, "1.5", " 15e-1"], 1.5, ["1,5", "nan", 10**400, True, None, {}]),
        (Record.as_flag, [False, 0, "false", "False", "0"], False, [2, "maybe", []]),
    ],
)
def test_a_field_has_several_spellings_and_refuses_the_rest(kind, spellings, meaning, wrong):
    assert {kind(Record(Path("f"), "here", value)) for value in spellings} == {meaning}
    for value in wrong:
        with pytest.raises(InputError, match="f: here: "):
            kind(Record(Path("f"), "here", value))


def test_an_error_shows_the_first_problems_and_keeps_them_all():
    many = Problems(f"problem {number}" for number in range(8))
    with pytest.raises(InputError, match="problem 4\nand 3 more"):
        many.raise_any()
    with Problems() as outer:
        many.raise_any()
    assert outer == many
