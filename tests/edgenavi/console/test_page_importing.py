"""Importing in Chromium: a map again, another building, and a spreadsheet of names."""

import re
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageOps

from shared.site.store import SiteStore
from tests.edgenavi.console.in_browser import TABLET
from tests.edgenavi.console.in_process import contents

EXAMPLES = Path(__file__).parents[3] / "examples" / "maps"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new"


def hall(folder, name, *blocks):
    """Writes a floor plan of 14 by 8 m with these black blocks, in pixels of 0.1 m, and returns its files."""
    picture = Image.new("L", (140, 80), 254)
    for block in blocks:
        ImageDraw.Draw(picture).rectangle(block, 0)
    (picture if "keepout" in name else ImageOps.expand(picture.crop((2, 2, 138, 78)), 2, 0)).save(
        folder / f"{name}.png"
    )
    fields = "resolution: 0.1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.2"
    (folder / f"{name}.yaml").write_text(f"image: {name}.png\n{fields}\n")
    return folder / f"{name}.yaml", folder / f"{name}.png"


def import_again(user, *files):
    user.press("Import a newer map…")
    user.page.get_by_label("Map files").set_input_files(files)
    user.press("Import")


def test_edits_and_settings_outlast_an_import_and_what_cannot_is_listed_before_it_goes(
    visit, folder, tmp_path
):
    user, store, pillar = visit(), SiteStore(folder), (66, 36, 74, 44)
    user.page.get_by_text("Settings", exact=True).click()
    radius = user.page.get_by_label("Robot\N{RIGHT SINGLE QUOTATION MARK}s radius")
    radius.fill("9")
    user.page.get_by_label("Map files").set_input_files(hall(tmp_path, "hall"))
    user.press("Import")
    user.sees("radius", "#import-error")
    user.sees_no("--")  # The page has fields, and no flags.
    radius.fill("0.4")
    user.look("first-import")
    user.import_map(*hall(tmp_path, "hall", pillar), *hall(tmp_path, "keepout", (110, 0, 140, 80)))
    first = store.read_map("hall")

    def near(x, y):
        return min(first.waypoints.values(), key=lambda each: abs(complex(*each.xy) - complex(x, y))).id

    moved, beside = near(2, 2), near(9, 6)
    deleted, one_way = [
        lane for lane in sorted(first.lanes) if lane[0] < lane[1] and {moved, beside}.isdisjoint(lane)
    ][:2]
    user.click(beside)
    user.press("Add a waypoint")
    user.click_at(7, 4)
    user.sees("lies in an obstacle", "#notices")
    user.look("obstacle")
    user.press("Move")
    user.click_at(10.2, 7)
    user.sees("Moved waypoint p1", "#notices")
    user.sees_no("obstacle")
    user.name("p1", "the bins")
    user.click(moved)
    user.press("Move")
    user.click_at(3.8, 1)
    user.sees(f"Moved waypoint {moved}", "#notices")
    user.press("Link")
    user.click("p1")
    user.sees("crosses an obstacle", "#notices")
    user.press(re.compile("Undo"))
    user.sees("Undone")
    user.click(*deleted)
    user.press("Delete this lane")
    user.sees("Deleted the lane")
    user.click(*one_way)
    user.press(f"Only towards waypoint {one_way[1]}")
    user.sees("Changed the direction")
    user.press("Done")
    edited = store.read_map("hall")
    assert len(edited.lanes) == len(first.lanes) + 2 - 2 - 1

    import_again(user, *hall(tmp_path, "hall", pillar))
    user.sees(re.compile("Imported.*radius of 0.4 m.*keep-out zones", re.S), "#notices")
    assert store.read_map("hall") == edited

    before = contents(folder)
    import_again(user, *hall(tmp_path, "hall", pillar, (96, 2, 108, 16)))
    user.sees(re.compile("cannot be kept.*p1", re.S), "dialog")
    user.look("losses")
    user.press("Not now")
    assert contents(folder) == before

    user.press("Back")
    import_again(user, EXAMPLES / "office.geojson")
    user.sees(re.compile("another building.*the bins", re.S), "dialog")
    user.look("another")
    assert contents(folder) == before
    user.press("Import anyway")
    user.sees("12 waypoints, 0 named places")
    user.sees_no("without these edits")
    assert store.read_backdrop("hall") is None
    user.press(re.compile("Undo"))
    user.sees("1 named place")
    assert contents(folder) == before


def test_a_spreadsheet_of_names_is_previewed_with_the_rows_that_fit_no_waypoint(visit, folder):
    user, store = visit(*TABLET), SiteStore(folder)

    def choose(content):
        file = {"name": "rooms.csv", "mimeType": "text/csv", "buffer": content.encode("utf-8-sig")}
        user.page.get_by_label("Spreadsheet of names").set_input_files(file)

    user.import_map(*EXAMPLES.glob("office*"))
    x, y = store.read_map("office").waypoints["8"].xy
    user.press("Import names…")
    choose("shopping\r\n")
    user.sees("rooms.csv: expected a column", "#names-preview")
    choose(f"Name,Waypoint,X,Y\r\nKüche,10,,\r\n<b>lab</b>,,{x + 0.5},{y}\r\nshed,,90,90\r\n")
    user.sees(
        re.compile(
            r"Row 4, shed: no waypoint is near.*Küche\s+To waypoint 10.*<b>lab</b>\s+To waypoint 8, 0.5 m",
            re.S,
        )
    )
    user.look("tablet-names")
    assert not any(store.read_map("office").graph.names)
    user.press("Add 2 names")
    user.sees("Added 2 names from rooms.csv, and left out 1 row")
    waypoints = store.read_map("office").waypoints
    assert (waypoints["10"].names, waypoints["8"].names) == (("Küche",), ("<b>lab</b>",))
