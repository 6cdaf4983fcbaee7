"""The page and its requests. One that changes something carries, in If-Match, the version that it saw."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from edge_client.maps.backdrop import backdrop_files
from edge_client.maps.importing import Laying
from edge_client.vehicles.vehicle import PAUSE_SECONDS, Vehicle
from edgenavi.console import edits
from edgenavi.console.guards import guard
from edgenavi.console.history import ConflictError
from edgenavi.console.planning import JobPlanner, Planning
from edgenavi.console.site import Site, check_route
from edgenavi.console.site_view import describe_site
from edgenavi.console.training import Training
from edgenavi.console.uploads import store_uploads
from shared.errors import EdgenaviError, InputError
from shared.navigation.walks import fill_gaps, walk_faults
from shared.reading import MIB

MAX_UPLOAD_BYTES = 256 * MIB
MAX_BODY_BYTES = 4 * MIB


class _Question(msgspec.Struct):
    instruction: edits.Instruction
    start: str
    heading: edits.Heading = 0.0


class _Way(msgspec.Struct):
    through: edits.Waypoints


@dataclass
class _Job:
    route: edits.Waypoints
    stops: edits.Waypoints
    avoid: tuple[str, ...] = ()  # what the instruction rules out, for a way round a blockage
    wait: bool = False  # for a person, at each stop on the way


def create_app(
    site: Site,
    planning: Planning,
    training: Training,
    vehicle: Vehicle | None = None,
    token: str | None = None,
) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_BYTES
    guard(app, token)
    for kind in (EdgenaviError, OSError, HTTPException):
        app.register_error_handler(kind, _explain)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/status")
    def status() -> Response:
        """Polled, so it waits for no edit."""
        now = {
            "version": site.history.version(),
            "trained": planning.trained_at(),
            "training": training.progress,
        }
        return _json(now | {"vehicle": vehicle and vehicle.status()})

    _add_site(app, site)
    _add_planning(app, planning, training)
    if vehicle:
        _add_vehicle(app, site, planning, vehicle)
    return app


def _add_site(app: Flask, site: Site) -> None:
    def changed(outcome: object) -> Response:
        return _json({"outcome": outcome, "site": describe_site(site)})

    @app.get("/api/site")
    def show() -> Response:
        return _json(describe_site(site))

    @app.get("/api/backdrop")
    def backdrop() -> Response:
        return send_file(backdrop_files(site.folder.absolute(), site.required_scan())[0], "image/png")

    @app.post("/api/edit")
    def edit() -> Response:
        return changed(site.edit(_version(), _body(edits.Edit)))

    @app.post("/api/<any(undo, redo):way>")
    def step(way: str) -> Response:
        return changed({"notes": [], "label": site.history.step(way, _version())})

    @app.post("/api/import")
    def import_() -> Response:
        radius = request.form.get("radius", Laying.radius, float)
        with tempfile.TemporaryDirectory() as folder:
            try:
                chosen = store_uploads(request.files.getlist("files"), Path(folder), radius)
                return changed(site.import_map(_version(), *chosen))
            except InputError as error:
                raise InputError(str(error).replace(f"{folder}/", "")) from None

    @app.post("/api/way")
    def way() -> Response:
        graph = site.graph()
        route = fill_gaps(graph, _body(_Way).through)
        if walk_faults(graph, route):
            raise InputError("no open lanes lead there")
        return _json({"route": route})


def _add_planning(app: Flask, planning: Planning, training: Training) -> None:
    @app.post("/api/plan")
    def plan() -> Response:
        question = _body(_Question)
        return _json(planning.policy().plan(question.instruction, question.start, question.heading))

    @app.post("/api/training/start")
    def start_training() -> Response:
        training.start(planning.training_arguments())
        return _json(training.progress)

    @app.post("/api/training/stop")
    def stop_training() -> Response:
        training.stop()
        return _json({})


def _add_vehicle(app: Flask, site: Site, planning: Planning, vehicle: Vehicle) -> None:
    @app.get("/api/vehicle/location")
    def location() -> Response:
        found = vehicle.locate(site.graph())
        return _json({"id": found.waypoint, "heading": found.heading})

    @app.post("/api/vehicle/send")
    def send() -> Response:
        """The very route that was confirmed, on the very map that it was shown on."""
        job, policy = _body(_Job), planning.policy()
        site.history.require(_version())
        check_route(policy.graph, job.route, job.stops)
        vehicle.send(JobPlanner(policy, site), job, None if job.wait else PAUSE_SECONDS)
        return _json({})

    @app.post("/api/vehicle/<any(release, cancel):action>")
    def steer(action: str) -> Response:
        (vehicle.release if action == "release" else vehicle.cancel)()
        return _json({})


def _version() -> str:
    return request.headers.get("If-Match", "").strip('"') or abort(
        428, "If-Match must hold the site's version"
    )


def _body(kind: Any) -> Any:
    request.max_content_length = MAX_BODY_BYTES
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"the request is not understood: {error}") from None


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.description}, cast(int, error.code))
    message = str(error).encode(errors="replace").decode()
    return _json({"error": message}, 409 if isinstance(error, ConflictError) else 400)
