"""Serves the page and its requests. One that changes something carries the version it saw in If-Match."""

from dataclasses import dataclass
from typing import cast

import msgspec
from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from edge_client.vehicles.vehicle import PAUSE_SECONDS, Vehicle
from edgenavi.console.bodies import read_body, reply
from edgenavi.console.editing import Editor, Heading, Instruction, Waypoints
from edgenavi.console.guards import guard
from edgenavi.console.page_routes import add_page_routes, seen_version
from edgenavi.console.planning import Planning
from edgenavi.console.training import Training
from shared.errors import ConflictError, EdgenaviError
from shared.reading import MIB
from shared.site.edits import check_route

MAX_UPLOAD_BYTES = 256 * MIB


class _Question(msgspec.Struct):
    instruction: Instruction
    start: str
    heading: Heading = 0.0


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

    add_page_routes(app, editor, planning, training)
    _add_planning(app, planning)
    if vehicle:
        _add_vehicle(app, editor, planning, vehicle)
    return app


def _add_planning(app: Flask, planning: Planning) -> None:
    @app.post("/api/plan")
    def plan() -> Response:
        question = read_body(_Question)
        return reply(planning.policy().plan(question.instruction, question.start, question.heading))


def _add_vehicle(app: Flask, editor: Editor, planning: Planning, vehicle: Vehicle) -> None:
    @app.get("/api/vehicle/location")
    def location() -> Response:
        found = vehicle.locate(editor.graph())
        return reply({"id": found.waypoint, "heading": found.heading})

    @app.post("/api/vehicle/send")
    def send() -> Response:
        """Sends the route that was confirmed, if the map is still the one that it was shown on."""
        job, planner = read_body(_Job), planning.policy().for_job()
        editor.require(seen_version())
        check_route(planner.graph, job.route, job.stops)
        vehicle.send(planner, job, None if job.wait else PAUSE_SECONDS)
        return reply({})

    @app.post("/api/vehicle/<any(release, cancel):action>")
    def steer(action: str) -> Response:
        (vehicle.release if action == "release" else vehicle.cancel)()
        return reply({})


def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.description}, cast(int, error.code))
    message = str(error).encode(errors="replace").decode()
    return reply({"error": message}, 409 if isinstance(error, ConflictError) else 400)
