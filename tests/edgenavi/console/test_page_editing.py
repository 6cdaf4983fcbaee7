"""Editing the map in Chromium: no edit is lost, and none lands where it was not meant."""

import re

import pytest
from playwright.sync_api import expect

from sim_bridges.data.folder import DataFolder
from tests.brokers import wait_until
from tests.edgenavi.console.in_browser import TABLET
from tests.sites import WAYPOINTS, read_lines, write_lines

MARKUP = '<img src=x onerror="document.title=1">'
UNDO = re.compile("Undo")


@pytest.fixture
def file(folder):
    return folder / "waypoints" / "office.jsonl"


def site_in(folder):
    return DataFolder(folder).read_map("office")


def test_the_map_is_edited_with_a_pointer_and_a_change_from_elsewhere_is_never_overwritten(
    visit, folder, file
):
    user = visit(*TABLET, has_touch=True)
    user.tab("Edit map")
    user.name("f", MARKUP)
    assert user.page.locator("main img").count() == 0
    user.press("Add a waypoint")
    user.page.touchscreen.tap(user.pixel("d")[0], user.pixel("f")[1])
    user.sees("waypoint p1", "#selected")
    user.look("tablet-waypoint")
    user.press("Link")
    user.page.get_by_label("Find a place", exact=True).fill("LAB")
    user.page.keyboard.press("Enter")
    user.press("Only towards the lab")
    user.click("b", "c")
    user.press("Close this lane")
    user.sees("Closed lane", "#selected")
    graph = DataFolder(folder).graph("office")
    assert graph.shortest_path("a", "c") == list("abefc") and graph.names[5] == (MARKUP,)
    assert graph.positions[-1] == pytest.approx([12, -3, 0], abs=0.1)
    assert graph.linked("p1", "d") and not graph.linked("d", "p1")
    user.press(UNDO)
    user.sees("Close this lane")

    def drag_e(meanwhile):
        user.page.mouse.move(*user.pixel("e"))
        user.page.mouse.down()
        user.page.mouse.move(user.pixel("a")[0], user.pixel("e")[1], steps=3)
        meanwhile()
        user.page.mouse.up()

    user.click("e")
    drag_e(lambda: file.write_text(file.read_text().replace("the printer", "the copier")))
    user.sees("Someone changed this site meanwhile")
    user.sees("the copier", "#selected")
    assert read_lines(file)[4]["position"] == [4, -3]
    drag_e(lambda: None)
    wait_until(lambda: read_lines(file)[4]["position"] == pytest.approx([0, -3], abs=0.1))


def test_names_that_an_editors_older_copy_took_are_listed_until_they_are_put_back(visit, folder, file):
    user, older = visit(), file.read_text()
    user.tab("Edit map")
    user.name("b", "the hall")
    user.name("f", MARKUP)
    file.write_text(older.replace("the lab", "the workshop"))
    user.sees("“the hall”", "#lost")
    user.look("lost")
    user.page.reload()
    user.sees(MARKUP, "#lost")
    user.press("Put them back")
    expect(user.page.locator("#lost")).to_be_hidden()
    assert [site_in(folder).waypoints[id_].names for id_ in "bdf"] == [
        ("the hall",),
        ("the workshop",),
        (MARKUP,),
    ]


def test_undo_takes_back_the_tabs_own_edit_and_in_a_text_field_only_text(visit, folder):
    one, other = visit(), visit()
    one.tab("Edit map")
    other.tab("Edit map")
    one.name("b", "the hall")
    other.sees("the hall")
    other.name("f", "the store")
    field = one.page.get_by_label("New name")
    field.press_sequentially("lobby")
    for _ in range(8):  # on, after the field has nothing left to undo
        field.press("Control+z")
    expect(field).not_to_have_value("lobby")
    one.page.reload()
    one.sees("6 waypoints, 6 named places")
    one.page.keyboard.press("Control+z")
    one.sees("Undone: added the name “the hall”")
    assert [site_in(folder).waypoints[id_].names for id_ in "bf"] == [(), ("the store",)]
    expect(one.page.get_by_role("button", name=UNDO)).to_be_disabled()


def test_a_double_click_is_one_action(visit, folder, file):
    write_lines(file, [w | {"names": ["hall", "nook", "bend"]} if w["id"] == "b" else w for w in WAYPOINTS])
    write_lines(
        folder / "train.jsonl", [{"instruction": said, "path": ["a", "b"]} for said in ("one", "two")]
    )
    user, posts = visit(), []
    user.page.on(
        "request", lambda request: request.method == "POST" and posts.append(request.url.split("api/")[1])
    )
    user.page.route("**/training/start", lambda route: route.fulfill(json={"phase": "running"}))
    user.tab("Edit map")
    user.click("b")
    user.press_twice("Remove the name hall", "Removed the name")
    user.click("e", "f")
    user.press_twice("Close this lane", "Reopen this lane")
    user.click("d")
    user.press_twice("Delete this waypoint…", "Delete the lab?")
    user.press_twice("Delete", "Deleted the lab")
    user.tab("Teach")
    user.press(re.compile("^two"))
    user.press_twice("Delete", "Deleted “two”")
    user.press(re.compile("^one"))
    user.press("Edit")
    user.page.get_by_label("When someone says").fill("three")
    user.press_twice("Save route", "Taught “three”")
    user.press_twice("Train now", "Training")
    user.waits_for_a_poll()
    site = site_in(folder)
    assert (
        site.waypoints["b"].names == ("nook", "bend") and len(site.closed) == 2 and "d" not in site.waypoints
    )
    assert [each["instruction"] for each in read_lines(folder / "train.jsonl")] == ["three"]
    assert posts == ["edit"] * 5 + ["training/start"]

    held = []  # On a slow link, a person presses again long after the first time.
    user.page.route("**/api/edit", lambda route: held.append(route))
    user.press(re.compile("^three"))
    user.press("Delete")
    user.press("Delete")
    user.waits_for_a_poll()
    held[0].continue_()
    user.sees("Deleted “three”", "#notices")
    assert len(held) == 1


def test_edits_act_on_the_floor_that_is_shown_and_a_link_between_floors_is_confirmed(visit, folder, file):
    upstairs = [{"id": f"L3_room_{n}", "position": [n, 2], "links": [f"L3_room_{n + 1}"]} for n in range(12)]
    upstairs[-1]["links"] = ["L3_master_suite"]
    upstairs.append({"id": "L3_master_suite", "position": [12, 2]})
    ground = [each | {"floor": "L1"} for each in WAYPOINTS]
    write_lines(file, ground + [each | {"floor": "L3", "names": [each["id"]]} for each in upstairs])
    user, before = visit(), file.read_text()

    def with_tool_upstairs(tool):
        user.press("L1")
        user.click("b")
        user.press(tool)
        user.press("L3")

    user.tab("Edit map")
    with_tool_upstairs("Move")
    user.click("L3_room_2")
    user.sees("L3_room_2", "#selected")
    with_tool_upstairs("Link")
    user.click("L3_room_4")
    user.sees(re.compile(r"Link two floors\?.*waypoint b \(L1\) and L3_room_4 \(L3\)", re.S), "dialog")
    user.press("Not now")
    assert file.read_text() == before
    user.click("L3_room_4")
    user.press("Link the floors")
    user.sees("Close this lane")
    with_tool_upstairs("Add a waypoint")
    user.click("c")
    user.sees("waypoint p1", "#selected")
    site = site_in(folder)
    assert site.waypoints["p1"].floor == "L3" and {("p1", "L3_room_8"), ("b", "L3_room_4")} <= site.lanes

    # The search takes words for an id's parts, counts all its hits, and follows the arrow keys.
    search = user.page.get_by_label("Find a place", exact=True)
    search.fill("room")
    user.sees("12 places", "#results")
    user.look("search")
    for key in ("ArrowDown", "ArrowUp", "ArrowUp", "ArrowUp", "Enter"):
        search.press(key)
    user.sees("L3_room_10", "#selected")
    search.fill("master suite")
    search.press("Enter")
    user.name("L3_master_suite", "Bridal suite")
    user.sees("Bridal suite", "#selected h2")
    user.tab("Ask")
    user.ask("take the post from the printer to the bridal suite")
    user.sees(re.compile(r"the printer · pick up\s+L1.*Bridal suite · drop off\s+L3", re.S), "#answer")
    user.page.locator("#answer").get_by_role("button", name="L1").click()
    expect(user.page.locator("#floors [aria-pressed=true]")).to_have_text("L1")
    user.look("floors")
