"""`edgenavi site import|survey|name|lane`."""

import unicodedata
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgenavi.cli.options import Json
from edgenavi.cli.output import print_json, print_line, show_logs
from shared.errors import InputError, require_extra

if TYPE_CHECKING:
    from shared.site.model import Site
    from shared.site.store import SiteStore

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The data folder.")]
Scan = Annotated[str | None, typer.Option(metavar="ID", help="The site's name in the folder.")]
Radius = Annotated[float, typer.Option(metavar="METRES", help="The robot's radius.")]
Spacing = Annotated[float, typer.Option(metavar="METRES", help="Lay waypoints about this far apart.")]
Picture = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the waypoints with their ids.")]


@app.command("import", epilog="Example: edgenavi site import map.yaml --out office --picture office.png")
def import_(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A Nav2 route graph or occupancy map, or an Open-RMF graph."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The data folder to create or update.")],
    scan: Scan = None,
    picture: Picture = None,
    over: Annotated[
        Path | None, typer.Option(metavar="MAP.yaml", help="An occupancy map to show beneath a graph.")
    ] = None,
    radius: Radius = 0.25,
    spacing: Spacing = 3,
    keepout: Annotated[Path | None, typer.Option(metavar="MASK.yaml", help="A Nav2 keep-out mask.")] = None,
    inside: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="X Y", help="A point in the area to cover; by default the largest area."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a site from a robot's map. Importing again keeps the names that were added."""
    require_extra("site", "yaml", "PIL", "networkx")
    from edge_client.maps.importing import RoadmapOptions, import_map, read_map
    from shared.site.store import SiteStore

    store, imported = (
        SiteStore(out),
        read_map(file, scan, RoadmapOptions(radius, spacing, keepout, inside), over),
    )
    edited, notes = import_map(store, imported, picture)
    _print_site(store, edited.after, notes, as_json)


@app.command(epilog="Example: edgenavi site survey bag --data . --model HuggingFaceTB/SmolVLM-256M-Instruct")
def survey(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="A ROS 2 bag's folder, .db3 or .mcap file.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The data folder to create or add captions to.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Caption with this model: a folder or a hub repository."),
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="TOPIC", help="The forward camera's images.")] = None,
    poses: Annotated[str | None, typer.Option(metavar="TOPIC", help="Transforms, poses or odometry.")] = None,
    frame: Annotated[str, typer.Option(metavar="NAME", help="The frame of the waypoints.")] = "map",
    base_frame: Annotated[
        str | None, typer.Option(metavar="NAME", help="The robot's frame; by default base_link.")
    ] = None,
    floor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The floor that the drive was on.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Lay the site's waypoints anew.")] = False,
    radius: Radius = 0.25,
    spacing: Spacing = 3,
    scan: Scan = None,
    picture: Picture = None,
    device: Annotated[str, typer.Option(help="Where to run the model: cpu, cuda or cuda:N.")] = "cpu",
    as_json: Json = False,
) -> None:
    """Make a site from a recorded drive round the building, or add captions to one."""
    require_extra("survey", "rosbags", "yaml", "PIL", "networkx")
    if model:
        require_extra("images", "torch", "transformers")
    from edge_client.maps.importing import RoadmapOptions
    from edge_client.maps.survey.captioner import Captioner
    from edge_client.maps.survey.poses import PoseSource
    from edge_client.maps.survey.surveying import Survey, survey_bag
    from shared.site.store import SiteStore

    show_logs()
    asked = Survey(
        PoseSource(poses, frame, base_frame), RoadmapOptions(radius, spacing), replace, camera, floor, picture
    )
    store, load_model = SiteStore(data), partial(Captioner, model, device) if model else None
    _print_site(store, *survey_bag(bag, store, scan, asked, load_model), as_json)


@app.command(epilog='Example: edgenavi site name office 7 kitchen "the coffee machine"')
def name(
    folder: Folder,
    waypoint: Annotated[str, typer.Argument(metavar="WAYPOINT", help="Its id.")],
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Quote a name of several words.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take these names away instead.")] = False,
    scan: Scan = None,
    as_json: Json = False,
) -> None:
    """Add names that people call a waypoint by."""
    from shared.site import edits
    from shared.site.store import SiteStore

    store, waypoint, edit = (
        SiteStore(folder),
        _id(waypoint),
        edits.remove_names if remove else edits.add_names,
    )
    site = store.edit(store.choose(scan), lambda now: edit(now, waypoint, names)).after
    held, notes = (
        site.waypoints[waypoint].names,
        [] if remove else edits.notes_on_names(site, waypoint, names),
    )
    if as_json:
        print_json({"waypoint": waypoint, "names": held, "notes": notes})
    else:
        _print_lines(f"{waypoint}: {', '.join(map(repr, held)) or 'no names'}", notes)


@app.command(epilog="Example: edgenavi site lane office 2 3 --close")
def lane(
    folder: Folder,
    start: Annotated[str, typer.Argument(metavar="FROM", help="The id of the waypoint at one end.")],
    end: Annotated[str, typer.Argument(metavar="TO", help="The id of the waypoint at the other.")],
    close: Annotated[bool, typer.Option("--close", help="Let no plan use it, in either direction.")] = False,
    open_: Annotated[bool, typer.Option("--open", help="Open it again, as it was.")] = False,
    scan: Scan = None,
    as_json: Json = False,
) -> None:
    """Close the lane between two waypoints, or open it again. Plans follow at once."""
    from shared.site import edits
    from shared.site.store import SiteStore

    if close == open_:
        raise InputError("give either --close or --open")
    store, start, end = SiteStore(folder), _id(start), _id(end)
    edited = store.edit(store.choose(scan), lambda site: edits.set_closed(site, start, end, close))
    notes = edits.notes_on_demonstrations(edited.before, edited.after)
    if as_json:
        print_json({"from": start, "to": end, "closed": close, "notes": notes})
    else:
        _print_lines(f"the lane between {start} and {end} is {'closed' if close else 'open'}", notes)


def _id(waypoint: str) -> str:
    return unicodedata.normalize("NFC", waypoint.strip())


def _print_site(store: "SiteStore", site: "Site", notes: list[str], as_json: bool) -> None:
    from edge_client.maps.importing import count_parts

    file, counts = store.map_file(site.name), count_parts(site)
    if as_json:
        print_json({"file": str(file), "scan": site.name, **counts, "notes": notes})
    else:
        summary = (
            "{waypoints:,} waypoints, {named:,} of them named; "
            "{links:,} links, {one_way:,} one-way lanes, {captions:,} captions"
        )
        _print_lines(f"{file}: {summary.format_map(counts)}", notes)


def _print_lines(result: str, notes: list[str]) -> None:
    print_line(result)
    for note in notes:
        print_line(f"note: {note}", err=True)
