"""Serves the page and its requests. One that changes something carries the version it saw in If-Match."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from edge_client.maps.importing import RoadmapOptions
from edge_client.vehicles.vehicle import PAUSE_SECONDS, Vehicle
from edgenavi.console.editing import Editor, EditRequest, Heading, Instruction, Waypoints
from edgenavi.console.guards import guard
from edgenavi.console.planning import Planning
from edgenavi.console.site_view import describe_site
from edgenavi.console.training import Training
from edgenavi.console.uploads import store_uploads
from shared.errors import ConflictError, EdgenaviError, InputError
from shared.navigation.graph import fill_gaps, walk_faults
from shared.reading import MIB
from shared.site.edits import check_route

MAX_UPLOAD_BYTES = 256 * MIB
MAX_BODY_BYTES = 4 * MIB


class _Question(msgspec.Struct):
    instruction: Instruction
    start: str
    heading: Heading = 0.0


class _Way(msgspec.Struct):
    through: Waypoints


@dataclass
class _Job:
    route: Waypoints
    stops: Waypoints
    avoid: tuple[str, ...] = ()  # what the instruction rules out, for a way round a blockage
    wait: bool = False  # for a person, at each stop on the way


def create_app(
    editor: Editor,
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
        """Answers the page's poll, without waiting for an edit."""
        now = {
            "version": editor.version(),
            "trained": planning.trained_at(),
            "training": training.progress,
        }
        return _json(now | {"vehicle": vehicle and vehicle.status()})

    _add_site(app, editor)
    _add_planning(app, planning, training)
    if vehicle:
        _add_vehicle(app, editor, planning, vehicle)
    return app


def _add_site(app: Flask, editor: Editor) -> None:
    def changed(outcome: object) -> Response:
        return _json({"outcome": outcome, "site": describe_site(editor)})

    @app.get("/api/site")
    def show() -> Response:
        return _json(describe_site(editor))

    @app.get("/api/backdrop")
    def backdrop() -> Response:
        picture = editor.store.read_backdrop(editor.required_name()) or abort(404, "this site has no picture")
        return Response(picture.png, mimetype="image/png")

    @app.post("/api/edit")
    def edit() -> Response:
        return changed(editor.edit(_version(), _body(EditRequest)))

    @app.post("/api/<any(undo, redo):way>")
    def step(way: str) -> Response:
        return changed({"notes": [], "label": editor.step(way, _version())})

    @app.post("/api/import")
    def import_() -> Response:
        radius = request.form.get("radius", RoadmapOptions.radius, float)
        with tempfile.TemporaryDirectory() as folder:
            try:
                chosen = store_uploads(request.files.getlist("files"), Path(folder), radius)
                return changed(editor.import_map(_version(), *chosen))
            except InputError as error:
                raise InputError(str(error).replace(f"{folder}/", "")) from None

    @app.post("/api/way")
    def way() -> Response:
        graph = editor.graph()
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
        training.start(planning.training_request())
        return _json(training.progress)

    @app.post("/api/training/stop")
    def stop_training() -> Response:
        training.stop()
        return _json({})


def _add_vehicle(app: Flask, editor: Editor, planning: Planning, vehicle: Vehicle) -> None:
    @app.get("/api/vehicle/location")
    def location() -> Response:
        found = vehicle.locate(editor.graph())
        return _json({"id": found.waypoint, "heading": found.heading})

    @app.post("/api/vehicle/send")
    def send() -> Response:
        """Sends the route that was confirmed, if the map is still the one that it was shown on."""
        job, planner = _body(_Job), planning.policy().for_job()
        editor.require(_version())
        check_route(planner.graph, job.route, job.stops)
        vehicle.send(planner, job, None if job.wait else PAUSE_SECONDS)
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
