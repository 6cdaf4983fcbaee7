"""`edgenavi site import|import-names|survey|name|lane`."""

import sys
import unicodedata
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgenavi.cli.options import Json
from edgenavi.cli.output import print_json, print_line, printable, show_logs
from shared.errors import InputError, require_extra

if TYPE_CHECKING:
    from edge_client.maps.importing import Preview
    from shared.site.model import Site

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The data folder.")]
Scan = Annotated[str | None, typer.Option(metavar="ID", help="The site's name in the folder.")]
Radius = Annotated[float | None, typer.Option(metavar="METRES", help="The robot's radius; at first 0.25.")]
Spacing = Annotated[
    float | None, typer.Option(metavar="METRES", help="How far apart to lay waypoints; at first 3.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and store nothing.")]
Picture = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the waypoints with their ids.")]


@app.command("import", epilog="Example: edgenavi site import map.yaml --out office --picture office.png")
def import_(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A Nav2 route graph or occupancy map, an Open-RMF graph, or LIF."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The data folder to create or update.")],
    scan: Scan = None,
    picture: Picture = None,
    over: Annotated[
        Path | None, typer.Option(metavar="MAP.yaml", help="An occupancy map to show beneath a graph.")
    ] = None,
    radius: Radius = None,
    spacing: Spacing = None,
    keepout: Annotated[Path | None, typer.Option(metavar="MASK.yaml", help="A Nav2 keep-out mask.")] = None,
    inside: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="X Y", help="A point in the area to cover; by default the largest area."),
    ] = None,
    vehicle_type: Annotated[
        str | None, typer.Option(metavar="ID", help="Take this vehicle type's lanes from a LIF file.")
    ] = None,
    reset_settings: Annotated[
        bool,
        typer.Option("--reset-settings", help="Forget the last import's mask, radius and other settings."),
    ] = False,
    keep_edits: Annotated[
        bool | None,
        typer.Option(
            "--keep-edits/--discard-edits",
            help="By default, edits are kept unless the map shows another building.",
            show_default=False,
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Import it even if something cannot be kept.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Make a site from a robot's map. Importing again keeps your edits and the settings."""
    require_extra("site", "yaml", "PIL", "networkx")
    from edge_client.maps.importing import ImportOptions, import_map, preview_import, read_map
    from shared.site.store import SiteStore

    store = SiteStore(out)
    options = ImportOptions(radius, spacing, keepout, inside, vehicle_type, over, reset_settings, keep_edits)
    imported, others = read_map(store, file, scan, options), store.names()
    version, preview = store.map_version(imported.fresh.site.name), preview_import(store, imported)
    for loss in preview.losses:
        print_line(f"cannot be kept: {loss}", err=True)
    if not dry_run:
        if preview.needs_confirming and not yes:
            _confirm_import(preview, as_json)
        # Whoever was asked has agreed to what was listed, and not to the loss of a later edit.
        is_confirmed = preview.needs_confirming
        _, preview = import_map(store, imported, picture, version if is_confirmed else None, is_confirmed)
    notes, name = list(preview.notes), preview.site.name
    if others and name not in others:
        notes.append(f"{name} is a new site beside {others[0]}; to update that, add --scan {others[0]}")
    if dry_run:
        notes += ["this map shows another building"] * preview.is_another_building + ["nothing was stored"]
    left_out = round(area.left_out / area.floor, 3) if (area := imported.coverage) else None
    file = store.map_file(name) if name in store.names() else out / "waypoints" / f"{name}.jsonl"
    _print_site(file, preview.site, notes, as_json, floor_left_out=left_out, **_losses(preview))


def _confirm_import(preview: "Preview", as_json: bool) -> None:
    from edge_client.maps.importing import describe_losses

    cause = describe_losses(preview)
    if sys.stdin.isatty() and typer.confirm(printable(f"Import it, although {cause}?"), err=True):
        return
    if as_json:
        print_json({"scan": preview.site.name, "error": cause, **_losses(preview)})
    advice = "; if it is the same building, add --keep-edits" * preview.is_another_building
    raise InputError(f"nothing was imported, as {cause}. Confirm with --yes{advice}")


def _losses(preview: "Preview") -> dict[str, object]:
    return {"losses": preview.losses, "another_building": preview.is_another_building}


@app.command("import-names", epilog="Example: edgenavi site import-names rooms.xlsx --data office --dry-run")
def import_names(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="CSV or Excel: a name, with a waypoint's id or x, y and perhaps a floor."
        ),
    ],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The data folder.")],
    scan: Scan = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Name many waypoints from a spreadsheet, and report each row that fits none."""
    require_extra("site", "yaml", "PIL", "networkx")
    from edge_client.maps.naming import add_placed_names, notes_on_placements, place_names
    from shared.site.store import SiteStore

    store = SiteStore(data)
    placements = place_names(store, name := store.choose(scan), file)
    add = partial(add_placed_names, placements=placements)
    site = add(store.read_map(name)) if dry_run else store.edit(name, add).after
    placed, unmatched = (
        [each for each in placements if bool(each.waypoint) is fits] for fits in (True, False)
    )
    notes = notes_on_placements(site, placements) + ["nothing was stored"] * dry_run
    if as_json:
        rows = {"placed": list(map(asdict, placed)), "unmatched": list(map(asdict, unmatched))}
        print_json({"scan": name, **rows, "notes": notes})
    else:
        for each in placed:
            away = "" if each.metres is None else f", {each.metres:.1f} m away"
            print_line(f"{each.waypoint}: {', '.join(map(repr, each.names))}{away}")
        for each in unmatched:
            names = f" ({', '.join(map(repr, each.names)):.200})" * bool(each.names)
            print_line(f"{file}: row {each.row}{names} is left out: {each.reason}", err=True)
        _print_lines(f"{len(placed):,} of {len(placements):,} rows name a waypoint", notes)
    if not placed:
        raise InputError(f"{file}: no row fits a waypoint of {name}")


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
    radius: Radius = None,
    spacing: Spacing = None,
    scan: Scan = None,
    picture: Picture = None,
    device: Annotated[str, typer.Option(help="Where to run the model: cpu, cuda or cuda:N.")] = "cpu",
    as_json: Json = False,
) -> None:
    """Make a site from a recorded drive round the building, or add captions to one."""
    require_extra("survey", "rosbags", "yaml", "PIL", "networkx")
    if model:
        require_extra("images", "torch", "transformers")
    from edge_client.maps.importing import ImportOptions
    from edge_client.maps.survey.captioner import Captioner
    from edge_client.maps.survey.poses import PoseSource
    from edge_client.maps.survey.surveying import Survey, survey_bag
    from shared.site.store import SiteStore

    show_logs()
    asked = Survey(
        PoseSource(poses, frame, base_frame), ImportOptions(radius, spacing), replace, camera, floor, picture
    )
    store, load_model = SiteStore(data), partial(Captioner, model, device) if model else None
    site, notes = survey_bag(bag, store, scan, asked, load_model)
    _print_site(store.map_file(site.name), site, notes, as_json)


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


def _print_site(file: Path, site: "Site", notes: list[str], as_json: bool, **more: object) -> None:
    from edge_client.maps.importing import count_parts

    counts = count_parts(site)
    if as_json:
        print_json({"file": str(file), "scan": site.name, **counts, "notes": notes, **more})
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
