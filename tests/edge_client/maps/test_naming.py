import json

import openpyxl
import pytest

from edge_client.maps.naming import place_names
from shared.errors import InputError
from shared.site.store import SiteStore
from tests.edge_client.maps.floor_plans import WALL, office, records, save_map
from tests.sites import import_map, write_lines, write_site


@pytest.fixture
def place(tmp_path):
    """Places the rows of a sheet in the site of `tests.sites`, or in the one that is there."""

    def place(text, name="names.csv"):
        store = SiteStore(tmp_path if (tmp_path / "waypoints").exists() else write_site(tmp_path))
        if text is not None:
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return [
            (each.names, each.waypoint or each.reason)
            for each in place_names(store, store.choose(), tmp_path / name)
        ]

    return place


@pytest.mark.parametrize(
    "text",
    [
        'name,x,y\n"post, in",4.5,0.2\nCafé,8,-2.5\n',
        "Rooms\r\n\r\n Y (m) ;X;NAME;by\r\n0,2;4,5;post, in;Al\r\n;;;\r\n\u22122,5;8;Cafe\u0301".encode(
            "utf-8-sig"
        ),
        "Room\tpos_x\tpos_y\n\tmm\tmm\npost, in\t4500\t200\nCafé\t8e3\t-2500\n".encode("utf-16"),
        'sep=,\nWaypoint ID, Name,\nB, "post, in",\nf, Café,\n',
        '```csv\nname,x,y\n,-,-\n"post, in",4.5,0.2\nCafé,8,-2.5\nTotal,12.5,-2.3\n```',
        'b,"post, in"\nf,Café',
        'sep=,\nRooms\n\nb,"post, in"\nf,Café',
        "post, in;4.5;0.2\nCafé;8;-2.5",
    ],
)
def test_every_way_to_save_a_list_gives_the_same_names(place, text):
    assert place(text) == [(("post, in",), "b"), (("Café",), "f")]


def test_a_workbook_is_read_from_whichever_sheet_has_the_list(place, tmp_path):
    write_lines(tmp_path / "waypoints/lab.jsonl", [{"id": "007", "position": [0, 0]}])
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    rooms = book.create_sheet()
    for row in ["id", "name", "alias"], [7.0, 101, "lab; Labor"]:
        rooms.append(row)
    book.save(tmp_path / "names.xlsx")
    assert place(None, "names.xlsx") == [(("101", "lab", "Labor"), "007")]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("shed,z,,", "there is no waypoint 'z'"),
        ("shed,,40,0", "the nearest, d, is 28.0 m away"),
        ("shed,a,12,0", "12.0 m from its waypoint"),
        ("shed,,nan,0", "its x is 'nan'"),
        ("shed,,4,", "its y is empty"),
        ("shed,,,", "neither"),
        (",a,,", "no name"),
        ("shed,,4,5,0,5", "more cells"),
        ("Total,,4,0", "totals"),
        ("\x1b[31mshed,a,,", "control characters"),
    ],
)
def test_a_row_that_fits_no_waypoint_says_why(place, row, reason):
    first, second = place(f"name,waypoint,x,y\n{row}\nporch,a,,\n")
    assert reason in first[1] and second == (("porch",), "a")


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("", "names.csv", "expected a column called name"),
        ("name,owner\nlab,Al", "names.csv", "expected a column called name"),
        ("x,y,yaw\n4,0,0\n8,0,0", "names.csv", "expected a column called name"),
        ("name,id\n", "names.csv", "no rows"),
        ("name,x (px),y (px)\nlab,1,2", "names.csv", "row 1: positions are in 'px'"),
        ("name,id\nCafé,a".encode("cp1252"), "names.csv", "save it as UTF-8"),
        ("name,id", "names.xlsx", "no Excel workbook"),
    ],
)
def test_a_file_that_is_no_list_is_refused(place, text, name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        place(text, name)


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("1,lab,Al\n2,shed,Bo", 3),
        ("name,,owner\nlab,1,Al\nshed,2,Bo", 3),
        ("lab,0.5,0.1,Al\nshed,4.5,0.2,Bo", 4),
        ("lab,2,0\nshed,1,0", 3),  # an id and a floor, which would pass for x and y
        ("0,2,lab\n0,1,shed", 3),
    ],
)
def test_a_list_with_an_extra_column_is_asked_for_headings(place, tmp_path, text, width):
    waypoints = [{"id": 1, "position": [0, 0], "links": [2]}, {"id": 2, "position": [4, 0]}]
    write_lines(tmp_path / "waypoints" / "yard.jsonl", waypoints)
    with pytest.raises(
        InputError, match=f"names.csv: .* what its {width} columns hold, so put them in a first"
    ):
        place(text)
    assert place("shed,4.5,0.2\nlab,1,0") == [(("shed",), "2"), (("lab",), "1")]


def test_a_position_needs_a_floor_only_where_two_could_be_meant(place, tmp_path):
    places = [("a", 0, "L1"), ("b", 0, "L2"), ("c", 9, "L2")]
    write_lines(
        tmp_path / "waypoints/lab.jsonl",
        [{"id": n, "position": [x, 0], "floor": f, "links": ["a"]} for n, x, f in places],
    )
    found = [to for _, to in place("name,x,y,floor\nn,0,0,l1\nn,0,0,2\nn,9,0,\nn,0,0,\nn,0,0,L3")]
    assert (
        found[:4] == ["a", "b", "c", "it could be on L1 or L2; give its floor"]
        and "no floor 'L3'" in found[4]
    )


def test_a_name_stays_on_its_side_of_a_wall_even_on_a_table(place, tmp_path):
    cells, paint = office()
    paint(3, 6.7, 3.9, 7.4, WALL)
    import_map(save_map(tmp_path, cells), tmp_path)
    for _, waypoint in place("name,x,y\ncorner,0.4,6.8\ntable,3.3,7.2"):
        x, y = records(tmp_path)[waypoint]["position"]
        assert x < 4 and y > 6.7


def test_the_command_previews_then_names_and_reports_the_rest(cli, tmp_path):
    (file := tmp_path / "names.csv").write_text("name,id\nporch,a\nthe lab,b\nshed,z\n")
    command, before = ("site", "import-names", file, "--data", write_site(tmp_path)), records(tmp_path)
    said = json.loads(cli(*command, "--dry-run", "--json").stdout)
    assert [each["waypoint"] for each in said["placed"]] == ["a", "b"] and said["unmatched"][0]["row"] == 4
    assert records(tmp_path) == before and "b, d are each called 'the lab'" in said["notes"][0]
    assert "row 4 ('shed') is left out: there is no waypoint 'z'" in cli(*command).stderr
    assert records(tmp_path)["a"]["names"] == ["the dock", "porch"]
