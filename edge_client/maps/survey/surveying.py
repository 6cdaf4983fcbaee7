"""Surveys a site from a recorded drive: lays waypoints, unless the site has some, and captions them."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from edge_client.maps.importing import ImportedMap, ImportOptions, import_map
from edge_client.maps.merging import FreshMap
from edge_client.maps.occupancy import FreeSpace, stored_keepout, stored_occupancy
from edge_client.maps.picture import draw_site
from edge_client.maps.roadmap import lay_roadmap, to_site
from edge_client.maps.survey.bag import Bag, find_camera, open_bag
from edge_client.maps.survey.captioner import REACH, Describe, caption_frames, choose_frames, locate_frames
from edge_client.maps.survey.poses import PoseSource, find_poses, read_poses
from edge_client.maps.survey.track import swept_floor
from shared.errors import InputError
from shared.site.model import Site, Waypoint
from shared.site.store import SiteStore
from shared.storage import write_atomically


@dataclass(frozen=True)
class Survey:
    """What the user asks of a survey."""

    poses: PoseSource = field(default_factory=PoseSource)
    roadmap: ImportOptions = field(default_factory=ImportOptions)
    replace: bool = False  # lay waypoints even though the site has some
    camera: str | None = None
    floor: str | None = None
    picture: Path | None = None


def survey_bag(
    path: Path,
    store: SiteStore,
    name: str | None,
    survey: Survey,
    load_model: Callable[[], Describe] | None = None,
) -> tuple[Site, list[str]]:
    """Returns the site and notes.

    The model is loaded once the bag has proved sound, before anything is written.
    """
    with open_bag(path) as bag:
        name = unicodedata.normalize(
            "NFC", name or (store.choose() if store.names() else bag.path.resolve().stem)
        )
        site = store.read_map(name) if name in store.names() else Site(name)
        source, lays = find_poses(bag, survey.poses), survey.replace or not site.waypoints
        if lays and len(_floors(site)) > 1:
            raise InputError(
                f"{store.map_file(name)}: has several floors, and --replace would leave only this drive's"
            )
        camera = find_camera(bag, survey.camera) if load_model or survey.camera else None
        if load_model and not camera and not lays:
            raise bag.lacks("has no camera to take captions from")
        if load_model and site.waypoints and (file := store.caption_file(name)):
            raise InputError(
                f"{file}: holds this site's captions, and new ones go in {store.map_file(name)}; move it away"
            )
        laid = _lay_waypoints(bag, store, name, source, survey.roadmap) if lays else None
        _on_floor(laid.fresh.site if laid else site, survey.floor)
        describe = load_model() if load_model and camera else None

        notes: list[str] = []
        if laid:
            _, done = import_map(store, laid, survey.picture, confirmed=True)  # by asking to replace them
            site, notes = done.site, [f"not kept: {loss}" for loss in done.losses] + done.notes
        elif survey.picture:
            write_atomically(survey.picture, draw_site(site, stored_occupancy(store, name)))
        if describe and camera:
            located = locate_frames(bag, camera, read_poses(bag, source), notes)
            walls = laid.fresh.space if laid else _known_walls(store, name)
            frames = choose_frames(located, _on_floor(site, survey.floor), walls)
            notes += _notes_on_captions(
                len(frames), caption_frames(bag, camera, frames, describe, store, name)
            )
        elif laid:
            notes.append(
                f"there are no captions: {'the bag has no camera' if load_model else 'no --model is named'}"
            )
        else:
            notes.append(
                f"{name} is unchanged: --model adds captions to it, and --replace lays its waypoints anew"
            )
    return store.read_map(name), notes


def _lay_waypoints(
    bag: Bag, store: SiteStore, name: str, source: PoseSource, options: ImportOptions
) -> ImportedMap:
    notes: list[str] = []
    settings = options.over_settings(store.read_import_settings(name))
    keepout = stored_keepout(store, name) if settings.keepout else None
    try:
        floor = swept_floor(read_poses(bag, source), settings.radius, notes)
    except InputError as error:
        raise InputError(f"{bag.path}: {str(error).removeprefix(f'{bag.path}: ')}") from None
    # The swept floor already allows for the robot's body, so a link may use nearly all its width.
    space = FreeSpace(floor.without(keepout) if keepout else floor, floor.resolution / 2)
    site = to_site(name, lay_roadmap(space, settings.spacing, None, leeway=1.0)[0])
    return ImportedMap(FreshMap(site, site.waypoints.keys(), space), settings, keepout, notes=notes)


def _known_walls(store: SiteStore, name: str) -> FreeSpace | None:
    occupancy = stored_occupancy(store, name)
    return FreeSpace(occupancy, 4 * occupancy.resolution) if occupancy else None


def _floors(site: Site) -> list[str]:
    return sorted({waypoint.floor for waypoint in site.waypoints.values()} - {""})


def _on_floor(site: Site, floor: str | None) -> list[Waypoint]:
    """Returns the waypoints on the drive's floor, which must be named if the site has several."""
    floors = _floors(site)
    if floors and floor not in floors and (floor or len(floors) > 1):
        raise InputError(
            f"the site {site.name}: say with --floor which one the drive was on: {', '.join(floors)}"
        )
    return [waypoint for waypoint in site.waypoints.values() if not floor or waypoint.floor in (floor, "")]


def _notes_on_captions(frames: int, added: int) -> list[str]:
    if not frames:
        return [
            f"no captions were added: no frame was taken within {REACH:g} m of a waypoint, in a direction "
            "that lacks one. The bag and the site must be in the same frame"
        ]
    return [f"frames that were damaged, or of which the model said nothing: {frames - added} of {frames}"] * (
        added < frames
    )
