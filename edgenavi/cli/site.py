"""`edgenavi site import|survey|name`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgenavi.cli.options import Json
from edgenavi.cli.output import print_json, print_line, show_logs
from shared.errors import require_extra

if TYPE_CHECKING:
    from edge_client.maps.saving import Saved

app = typer.Typer()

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
    from edge_client.maps.importing import Laying, import_map

    _print(import_map(file, out, scan, Laying(radius, spacing, keepout, inside), over, picture), as_json)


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
    require_extra("site", "rosbags", "yaml", "PIL", "networkx")
    if model:
        require_extra("images", "torch", "transformers")
    from edge_client.maps.importing import Laying
    from edge_client.maps.survey.captioner import Captioner
    from edge_client.maps.survey.poses import PoseSource
    from edge_client.maps.survey.surveying import Survey, survey_bag

    show_logs()
    asked = Survey(
        PoseSource(poses, frame, base_frame), Laying(radius, spacing), replace, camera, floor, picture
    )
    _print(survey_bag(bag, data, scan, asked, partial(Captioner, model, device) if model else None), as_json)


@app.command(epilog='Example: edgenavi site name office 7 kitchen "the coffee machine"')
def name(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The data folder.")],
    waypoint: Annotated[str, typer.Argument(metavar="WAYPOINT", help="Its id.")],
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Quote a name of several words.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take these names away instead.")] = False,
    scan: Scan = None,
    as_json: Json = False,
) -> None:
    """Add names that people call a waypoint by."""
    from edge_client.maps.naming import name_waypoint

    held, notes = name_waypoint(folder, scan, waypoint, names, remove)
    if as_json:
        print_json({"waypoint": waypoint, "names": held, "notes": notes})
    else:
        _print_lines(f"{waypoint}: {', '.join(map(repr, held)) or 'no names'}", notes)


def _print(saved: "Saved", as_json: bool) -> None:
    if as_json:
        print_json(vars(saved))
    else:
        _print_lines(
            f"{saved.file}: {saved.waypoints:,} waypoints, {saved.named:,} of them named; "
            f"{saved.links:,} links, {saved.one_way:,} one-way lanes, {saved.captions:,} captions",
            saved.notes,
        )


def _print_lines(result: str, notes: list[str]) -> None:
    print_line(result)
    for note in notes:
        print_line(f"note: {note}", err=True)
