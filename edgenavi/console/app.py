"""Assembles the page, its own routes and the API, and turns errors into replies."""

from typing import cast

from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from edge_client.vehicles.messages import VehicleError
from edge_client.vehicles.queue import JobQueue, UnknownJobError
from edgenavi.console.api import add_api
from edgenavi.console.bodies import reply
from edgenavi.console.editing import Editor
from edgenavi.console.guards import guard
from edgenavi.console.page_routes import add_page_routes
from edgenavi.console.planning import Planning
from edgenavi.console.training import Training
from shared.errors import BrokerError, ConflictError, EdgenaviError, StorageError
from shared.reading import MIB

MAX_UPLOAD_BYTES = 256 * MIB

_STATUSES = {UnknownJobError: 404, ConflictError: 409, VehicleError: 409, BrokerError: 409, StorageError: 503}


def create_app(
    editor: Editor,
    planning: Planning,
    training: Training,
    token: str,
    jobs: JobQueue | None = None,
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
    add_api(app, planning, jobs)
    return app


def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.description}, cast(int, error.code))
    message = str(error).encode(errors="replace").decode()
    return reply(
        {"error": message}, next((n for kind, n in _STATUSES.items() if isinstance(error, kind)), 400)
    )
