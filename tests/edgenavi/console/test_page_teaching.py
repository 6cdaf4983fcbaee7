"""Teaching in Chromium: the draft, the list and the answer show what will happen."""

import re

from playwright.sync_api import expect

from sim_bridges.data.folder import DataFolder
from tests.edgenavi.console.in_browser import TABLET
from tests.sites import WAYPOINTS, read_lines, write_lines

MARKUP = '<img src=x onerror="document.title=1">'
CONFIRM = "That\N{RIGHT SINGLE QUOTATION MARK}s right"


def correct(user, *waypoints):
    user.press("Show the right way")
    for waypoint in waypoints:
        user.click(waypoint)
    save(user)


def save(user):
    user.press("Save route")
    user.sees("Taught", "#notices")


def test_a_stop_that_is_removed_is_gone_and_a_confirmed_goal_holds_from_elsewhere(visit):
    user, said = visit(), "go to the kitchen, then to the lab"
    assert user.ask(said)["stops"] == ["c", "d"]
    user.look("answer")
    user.press("Correct it: leave out the kitchen")
    save(user)
    user.sees("You taught it these words")
    user.sees_no("kitchen", "#answer")
    plan = user.ask(said)
    assert (plan["route"], plan["stops"]) == (list("abcd"), ["d"])

    for said, stops in [("take the post from the printer to the dock", "ea"), ("go to the dock", "a")]:
        user.click("a")
        assert user.ask(said)["stops"] == list(stops)
        user.press(CONFIRM)
        user.sees("You taught it these words")
        user.click("d")
        plan = user.ask(said)
        assert (plan["route"][0], plan["stops"], plan["from_correction"]) == ("d", list(stops), True)


def test_a_confirmed_answer_keeps_its_way(visit):
    user = visit()
    for said in ("go past the lab to the printer", "go to the lab via the printer"):
        plan = user.ask(said)
        user.press(CONFIRM)
        user.sees("You taught it these words")
        assert len(plan["route"]) > 4 and user.ask(said)["route"] == plan["route"]


def test_a_correction_outlasts_a_closed_lane_and_of_two_for_the_same_words_one_visibly_counts(visit):
    user, said = visit(), "go to the kitchen"

    def close(*lane):
        user.tab("Edit map")
        user.click(*lane)
        user.press("Close this lane")
        user.sees("Closed lane", "#selected")
        user.tab("Ask")

    user.ask(said)
    correct(user, "e")
    user.ask("Go to the kitchen!")
    correct(user, "d")
    user.tab("Teach")
    newer, older = "#demonstrations li:first-child", "#demonstrations li:last-child"
    user.sees(re.compile("to the printer.*No longer counts", re.S), older)
    user.sees_no("No longer counts", newer)
    user.look("twice")
    close("b", "c")
    assert user.ask(said)["route"] == list("abefcd")
    close("c", "d")
    assert user.ask(said)["stops"] == []
    user.sees("The lab cannot be reached from the dock", "#answer")


def test_places_to_go_past_are_the_same_in_the_draft_the_list_and_the_answer(visit):
    user, said = visit(*TABLET), "from the lab to the kitchen, the long way"
    drafted = re.compile(r"From the dock.*Past the printer.*Past the lab.*To the kitchen", re.S)
    user.ask(said)
    user.press("Show the right way")
    for waypoint in "edc":
        user.click(waypoint)
    user.sees(drafted, "#draft")
    user.look("tablet-draft")
    save(user)
    for words in (said, "the scenic route"):
        user.tab("Ask")
        plan = user.ask(words)
        assert (plan["route"][:3], plan["route"][-3:], plan["stops"]) == (list("abe"), list("cdc"), ["c"])
        user.tab("Teach")
        user.sees("From the dock past the printer past the lab to the kitchen", "#demonstrations")
        user.press(re.compile(words))
        user.press("Edit")
        user.sees(drafted, "#draft")
        user.page.get_by_label("When someone says").fill("the scenic route")
        save(user)

    user.tab("Ask")
    user.ask("go to the lab")
    user.press("Show the right way")
    user.page.get_by_label("The robot should not move").check()
    save(user)
    user.sees("The robot would not move", "#answer")

    box = user.page.get_by_label("What should the robot do?")
    box.fill("Please take the parcels from the dock to the lab, then bring the samples to the kitchen. " * 3)
    assert box.evaluate("box => box.scrollHeight <= box.clientHeight")
    user.look("tablet-long")


def test_the_map_shows_the_floor_on_which_two_readings_differ(visit, folder):
    twins = [
        {"id": id_, "position": [0, 0], "floor": id_, "names": ["the store"], "links": ["a"]} for id_ in "XY"
    ]
    write_lines(folder / "waypoints" / "office.jsonl", [each | {"floor": "G"} for each in WAYPOINTS] + twins)
    user = visit()
    first, _ = user.ask("go to the store, then to the lab")["stops"]
    shown = user.page.locator("#floors [aria-pressed=true]")
    expect(shown).to_have_text(first)
    user.press(re.compile(r"^B\."))
    expect(shown).to_have_text({"X": "Y", "Y": "X"}[first])


def test_a_pin_chooses_its_reading_and_what_is_taught_can_be_edited_and_deleted(visit, folder):
    twins = [each | {"names": ["the printer"]} if each["id"] == "d" else each for each in WAYPOINTS]
    write_lines(folder / "waypoints" / "office.jsonl", twins)
    user = visit()
    user.ask("nobody is allowed in the kitchen")
    user.sees("The robot would not move")
    user.ask("go to the canteen")
    user.sees("It can only guess")
    user.ask("go to the printer")
    user.sees("Which did you mean?")
    user.look("which")
    user.page.mouse.dblclick(*user.pixel("d"))
    expect(user.page.get_by_role("button", name=re.compile(r"B\..*12 m"))).to_have_attribute(
        "aria-pressed", "true"
    )
    user.sees("the dock", "#start")
    user.press(CONFIRM)
    user.sees("Here is the route")
    user.tab("Teach")
    user.press(re.compile("go to the printer"))
    user.press("Edit")
    user.page.get_by_label("When someone says").fill(f"print {MARKUP} and come back")
    user.click("a")
    user.press("Save route")
    user.sees(MARKUP, "#demonstrations")
    [taught] = read_lines(folder / "train.jsonl")
    assert (taught["path"], taught["stops"]) == (list("abcdcba"), ["d", "a"])
    user.press(re.compile("come back"))
    user.press("Delete")
    user.sees("None yet")
    assert not DataFolder(folder).demonstrations()
