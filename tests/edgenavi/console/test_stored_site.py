"""A site as the console left it, with two lanes closed. Never make this sample again."""

import shutil
from pathlib import Path

from edge_client.maps.occupancy import stored_occupancy
from shared.site.store import SiteStore
from tests.edgenavi.console.in_process import Tab, app_for

SAMPLE = Path(__file__).parents[2] / "samples/site-v1"


def routes(tab):
    return [("".join(each["route"]), each["state"]) for each in tab.site["demonstrations"]]


def test_a_stored_site_keeps_its_picture_its_closed_lanes_and_the_routes_that_wait_for_them(tmp_path):
    tab = Tab(app_for(shutil.copytree(SAMPLE, tmp_path / "site")))
    assert not tab.site["problems"] and tab.site["backdrop"]["origin"] == [-1, -2, 0]
    assert stored_occupancy(SiteStore(SAMPLE), "lab").at([[0, 0], [-0.95, 0]]).tolist() == [254, 0]
    assert tab.site["closed"] == [[1, 2], [2, 1], [2, 3]]
    assert routes(tab) == [("1234", "aside"), ("1253", "detour")]
    tab.edit("link", a="2", b="3", way="both")
    tab.edit("link", a="3", b="4", way="forward")
    assert routes(tab) == [("1234", "taught"), ("123", "taught")]


def test_a_stored_demonstration_that_is_set_aside_can_be_deleted_and_a_detour_reworded(tmp_path):
    tab = Tab(app_for(shutil.copytree(SAMPLE, tmp_path / "site")))
    tab.edit("forget", demonstration=tab.listed(0))
    tab.teach("Off to the kitchen.", "1253", replaces=tab.listed(0))
    tab.edit("link", a="2", b="3", way="both")
    assert routes(tab) == [("123", "taught")] and not tab.site["problems"]
