from shared.settings.schema import Settings
from tests.edgenavi.experiments.reporting.pages import page_of, part, points, rows, text
from tests.edgenavi.experiments.reporting.runs import record, write_run

NAME, REASON = "<i>hall</i>", "unknown layer '<script>'"
HISTORY = [
    record(1, (NAME, "lab")),
    record(2, (NAME, "lab"), refused={NAME: REASON}),
    record(3, ("lab",), missing=("lab",)),
]


def test_each_robots_rounds_are_counted_and_refusals_explained(tmp_path):
    page = page_of(write_run(tmp_path, HISTORY))
    tallies = {row[0]: row[2:6] for row in rows(part(page, "robots"))}
    assert tallies == {
        "Robot": ["Drawn", "Included", "Refused", "Missing"],
        NAME: ["2", "1", "1", "0"],
        "lab": ["3", "2", "0", "1"],
    }
    assert rows(part(page, "bad-updates"))[1:] == [["2", NAME, "refused", REASON]]
    assert part(page, "results") is None


def test_outcomes_are_stacked_up_to_the_size_of_the_cohort(tmp_path):
    chart = part(page_of(write_run(tmp_path, HISTORY)), "rounds").find(".//svg")
    levels = [points(line)[0][1] for line in chart.findall("polyline[@class='grid']")]
    areas = [line for line in chart.iter("polyline") if "area" in line.get("class")]
    heights = [[levels.index(y) for _, y in points(area)[1:-1:2]] for area in reversed(areas)]
    assert heights == [[2, 1, 0], [2, 2, 0], [2, 2, 1]]


def test_a_run_that_has_not_begun_says_so(tmp_path):
    page = text(page_of(write_run(tmp_path, [])))
    assert (
        f"0 of {Settings().federation.rounds}" in page
        and "No round has closed yet" in page
        and "No robot has joined yet" in page
    )
