import math

import pytest

from edge_client.vehicles.messages import VehicleError
from edgenavi.cli.vehicle_options import parse_floors
from shared.errors import InputError
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import make_site

STACKED = {"a": (0, 0, 0), "b": (4, 0, 0), "B": (4, 0, 3), "A": (0, 0, 3)}
TWO_FLOORS = make_site(STACKED, ["ab", "bB", "BA"], floors=["L1", "L1", "L2", "L2"])


def located(site=None, floors=None, **vehicle):
    bench = Bench(site, floors, **vehicle)
    return bench.master.locate(bench.site, bench.now)


@pytest.mark.parametrize(("x", "y", "nodes"), [(0.2, 0.1, 2), (1.0, 0.2, 3), (-1.0, -0.5, 3)])
def test_a_vehicle_beside_its_first_waypoint_accepts_the_order(x, y, nodes):
    bench = Bench(x=x, y=y)
    bench.send("ad")
    job = bench.finish()
    assert (job.phase, job.visited, job.reached) == ("arrived", ("d",), nodes - 1)
    assert len(bench.car.passed) == nodes


def test_between_waypoints_it_keeps_to_its_lane_though_another_waypoint_is_nearer():
    corridor = make_site({"a": (0, 0), "b": (20, 0), "behind the wall": (9, 1)}, ["ab"])
    assert located(corridor, x=9.0, y=0.1).entries.keys() == {"a", "b"}


def test_on_a_one_way_lane_it_goes_on_to_the_far_end():
    assert located(make_site(one_way=["ab"]), x=1.0).entries.keys() == {"b"}


def test_beyond_a_waypoint_it_cuts_no_corner():
    assert located(x=-0.5, y=-0.5).entries.keys() == {"a"}


def test_a_vehicle_far_from_every_lane_is_off_the_map():
    with pytest.raises(VehicleError, match=r"off the site's map: \(2.0, -7.0\) is 7.0 m"):
        located(x=2.0, y=-7.0)


def test_a_vehicle_that_is_not_localized_is_sent_nothing():
    bench = Bench()
    bench.car.position["positionInitialized"] = False
    bench.car.report(lastNodeId="a")
    bench.run(1)
    with pytest.raises(VehicleError, match="does not know its position"):
        bench.send("ab")


@pytest.mark.parametrize(("theta", "heading"), [(0, 90), (90, 0), (-90, 180), (180, 270)])
def test_the_heading_is_turned_into_the_planners(theta, heading):
    bench = Bench()
    bench.car.position["theta"] = math.radians(theta)
    bench.car.report()
    bench.run(1)
    assert math.degrees(bench.master.locate(make_site(), bench.now).heading) == pytest.approx(heading)


@pytest.mark.parametrize(
    ("options", "maps"), [([], ["L2", "L1"]), (["L1=down", "L2=up"], ["up", "down"]), (["L1=x"], ["L2", "x"])]
)
def test_each_node_is_on_its_floors_map(options, maps):
    bench = Bench(TWO_FLOORS, parse_floors(options), map_id=maps[0])
    bench.send("ABba")
    assert bench.halt().kind == "lift"
    bench.resume()
    assert bench.finish().phase == "arrived"
    nodes = [node for order in bench.car.orders() for node in order["nodes"]]
    assert [node["nodePosition"]["mapId"] for node in nodes] == [maps[0]] * 3 + [maps[1]] * 2


@pytest.mark.parametrize(
    ("site", "floors", "why"),
    [
        (TWO_FLOORS, {}, "which floor the vehicle's map 'ground' is.*'L1', 'L2'"),
        (TWO_FLOORS, {"L1": "ground"}, "crosses floor 'L2'"),
        (make_site(STACKED, ["ab", "bB", "BA"]), {}, "either of two floors"),
        (make_site(STACKED | {"A": (9, 0, 3)}, ["ab", "bB", "BA"]), {}, "climbs to another floor"),
    ],
)
def test_a_map_id_is_never_guessed(site, floors, why):
    with pytest.raises(VehicleError, match=why):
        Bench(site, floors).send("abBA")


def test_a_mistaken_map_option_is_named():
    with pytest.raises(InputError, match="not a floor and its map id"):
        parse_floors(["upstairs"])
    with pytest.raises(InputError, match="no floor is called 'L22'; did you mean 'L2'"):
        located(TWO_FLOORS, {"L22": "ground"})
