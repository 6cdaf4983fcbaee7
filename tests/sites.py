"""Sites for tests: small folders, and the library's calls in the shape of the commands."""

import json
from types import SimpleNamespace

from shared.site import edits
from shared.site.model import Site, Waypoint
from shared.site.store import SiteStore

#  a - b - c - d
#      |   |
#      e - f
WAYPOINTS = [
    {"id": "a", "position": [0, 0], "links": ["b"], "names": ["the dock"], "charger": {"volts": 48}},
    {"id": "b", "position": [4, 0], "links": ["c", "e"]},
    {"id": "c", "position": [8, 0], "links": ["d", "f"], "names": ["the kitchen"]},
    {"id": "d", "position": [12, 0], "names": ["the lab"]},
    {"id": "e", "position": [4, -3], "links": ["f"], "names": ["the printer"]},
    {"id": "f", "position": [8, -3]},
]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_site(folder, demonstrations=(), without=None):
    """Writes the site drawn above, as someone would by hand: `without` one of its waypoints, if asked."""
    waypoints = [w | {"links": [end for end in w.get("links", ()) if end != without]} for w in WAYPOINTS]
    write_lines(
        folder / "waypoints/office.jsonl",
        [w for w in waypoints if w["id"] != without] if without else WAYPOINTS,
    )
    if demonstrations:
        write_lines(folder / "train.jsonl", demonstrations)
    return folder


def site_of(graph, captions=None):
    ids = graph.viewpoints
    places = zip(ids, graph.positions.tolist(), captions or [()] * len(ids), strict=True)
    waypoints = [Waypoint(name, tuple(position), captions=tuple(texts)) for name, position, texts in places]
    return Site.of(
        graph.scan, waypoints, ((ids[a], ids[b]) for a, ends in enumerate(graph.neighbours) for b in ends)
    )


def edit_site(folder, edit, *arguments):
    store = SiteStore(folder)
    return store.edit(store.choose(), lambda site: edit(site, *arguments))


def name_waypoint(folder, waypoint, *names):
    return edit_site(folder, edits.add_names, waypoint, names)


def import_map(file, folder, scan=None, options=None, picture=None, confirmed=False):
    from edge_client.maps import importing

    store = SiteStore(folder)
    _, done = importing.import_map(
        store, importing.read_map(store, file, scan, options), picture, None, confirmed
    )
    return SimpleNamespace(**importing.count_parts(done.site), notes=done.notes, losses=done.losses)


def survey_bag(bag, folder, *arguments):
    from edge_client.maps.importing import count_parts
    from edge_client.maps.survey import surveying

    site, notes = surveying.survey_bag(bag, SiteStore(folder), *arguments)
    return SimpleNamespace(**count_parts(site), notes=notes)
