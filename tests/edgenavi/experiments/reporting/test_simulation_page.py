import json
import shutil

import pytest

from edgenavi.experiments.simulation.summary import write_summary
from shared.errors import InputError
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses
from tests.edgenavi.experiments.reporting.pages import hints, page_of, part, rows, text
from tests.edgenavi.experiments.reporting.runs import (
    house,
    metrics,
    record,
    summary,
    write_run,
    write_simulation,
)

MARKUP = "</title></svg><script>alert(\"&amp;\")</script><img src='x'> बाएँ"


def cards(page):
    return list(part(page, "trajectories").iter("figure"))


def test_results_and_gains_match_the_summary(tmp_path):
    fleet = {"up": house(40, 70), "down": house(50, 45), "same": house(20, 20), "idle": house(episodes=0)}
    write_summary(tmp_path, summary(fleet))
    page = page_of(tmp_path)
    assert [row[:4] for row in rows(part(page, "results"))[1:]] == [
        ["personal", "val_seen", "10", "61.0"],
        ["global", "val_seen", "10", "52.0"],
        ["global", "val_unseen", "10", "43.0"],
    ]
    gains = part(page, "houses")
    assert "Higher in 1 house, lower in 1, equal in 1" in text(gains)
    assert [hint for hint in hints(gains) if ":" in hint] == [
        "up: 40.0 to 70.0 on 10 episodes",
        "same: 20.0 to 20.0 on 10 episodes",
        "down: 50.0 to 45.0 on 10 episodes",
    ]
    assert {row[0]: row[-1] for row in rows(gains)[1:]} == {
        "up": "+30.0",
        "down": "-5.0",
        "same": "+0.0",
        "idle": "",
    }


def test_the_heat_map_shows_the_share_of_turns_and_marks_the_last(tmp_path):
    kept = house(kept={"projection": 3, "critic": 1}, last_kept=("critic",))
    write_summary(tmp_path, summary({"a": kept}))
    groups = part(page_of(tmp_path), "personal-layers").iter("g")
    cells = {hints(cell)[0].split()[1]: cell for cell in groups if "cell" in cell.get("class")}
    assert [cells[layer].find("text").text for layer in ("projection", "critic")] == ["75%", "25%"]
    shades = [
        float(cells[n].find("rect").get("fill-opacity")) for n in ("decoder_lstm", "critic", "projection")
    ]
    assert shades[0] < shades[1] < shades[2]
    assert [layer for layer, cell in cells.items() if cell.find("circle") is not None] == ["critic"]


@pytest.mark.parametrize(("count", "charts"), [(1, 1), (61, 1), (130, 3)])
def test_every_house_of_any_fleet_has_a_column_that_fits_the_page(tmp_path, count, charts):
    fleet = {f"house-{n}": house(kept={"critic": 1}) for n in range(count)}
    write_summary(tmp_path, summary(fleet))
    page = page_of(tmp_path)
    for name in ("houses", "personal-layers"):
        pictures = list(part(page, name).iter("svg"))
        assert len(pictures) == charts
        assert all(float(each.get("width")) <= 1040 for each in pictures)
        assert set(fleet) <= set(hints(part(page, name)))


def test_a_run_with_nothing_to_score_still_has_a_page(tmp_path):
    nothing = {"val_seen": metrics(0, episodes=0)}
    write_run(tmp_path, [record(1)])
    write_summary(tmp_path, summary({"a": house(episodes=0)}, personal=nothing, global_=nothing, curve=[]))
    titles = [heading.text for heading in page_of(tmp_path).iter("h2")]
    assert titles == ["Results", "Cost", "Trajectories", "Settings"]


def test_successes_and_failures_stand_beside_their_instructions(tmp_path, houses):
    shown = cards(page_of(write_simulation(tmp_path, houses)))
    assert [card.find(".//b").text for card in shown] == (["Success"] * 3 + ["Failure"] * 3) * 2
    episodes = {e.instr_id: e for s in ("val_seen", "val_unseen") for e in DataFolder(houses).episodes(s)}
    scans = []
    for card in shown:
        episode = episodes[card.find("svg").get("aria-label").split()[-1]]
        assert card.find(".//blockquote").text == episode.instruction
        reference, walk = (line.get("points") for line in card.findall("svg/polyline")[:2])
        assert len(reference.split()) == len(episode.path)
        assert walk == (reference if card.find(".//b").text == "Success" else reference.split()[0])
        scans.append(episode.scan)
    assert len(set(scans[:3])) == len(set(scans[3:6])) == 3


def test_users_text_stays_text_and_the_page_refers_to_nothing_outside(tmp_path, houses):
    data = shutil.copytree(houses, tmp_path / "data")
    records = json.loads((data / "R2R_val_seen.json").read_text())
    for each in records:
        each["instructions"] = [MARKUP] * len(each["instructions"])
    (data / "R2R_val_seen.json").write_text(json.dumps(records))
    run = write_simulation(tmp_path / "<b>é & co", data, houses={MARKUP: house(kept={"critic": 1})})
    page = page_of(run)
    assert page.find(".//h1").text == "<b>é & co"
    assert cards(page)[0].find(".//blockquote").text == rows(part(page, "houses"))[1][0] == MARKUP
    assert MARKUP in hints(part(page, "personal-layers"))
    assert not {"script", "img", "link"} & {element.tag for element in page.iter()}
    links = [link.get("href") for link in page.iterfind(".//*[@href]")]
    assert links == [f"#{section.get('id')}" for section in page.iter("section")]
    assert not any(word in style.text for style in page.iter("style") for word in ("url(", "@import"))


def test_data_that_moved_costs_only_the_trajectories_until_it_is_named(tmp_path, houses):
    data = shutil.copytree(houses, tmp_path / "old")
    run = write_simulation(tmp_path / "run", data)
    data = data.rename(tmp_path / "new")
    page = page_of(run)
    assert "name the data with --data" in text(part(page, "trajectories"))
    assert len(rows(part(page, "results"))) == 4
    assert len(cards(page_of(run, data))) == 12
    data.rename(run / "data")
    assert len(cards(page_of(run))) == 12


def test_other_data_is_refused_and_the_earlier_page_kept(tmp_path, houses):
    run = write_simulation(tmp_path / "run", houses)
    page_of(run)
    before = (run / "report.html").read_bytes()
    write_houses(tmp_path / "other", houses=3, unseen=1, paths=8, seed=1)
    with pytest.raises(InputError, match="other: is not the data of this run"):
        page_of(run, tmp_path / "other")
    assert (run / "report.html").read_bytes() == before
