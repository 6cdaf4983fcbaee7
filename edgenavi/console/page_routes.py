"""The routes with which the page edits and trains a site. A change carries the version it saw in If-Match."""

import math
import tempfile
import time
from pathlib import Path

import msgspec
from flask import Flask, Response, abort, request

from edge_client.maps.importing import ImportOptions
from edgenavi.console.bodies import read_body, reply
from edgenavi.console.editing import Editor, EditRequest, Waypoints
from edgenavi.console.planning import Planning
from edgenavi.console.site_view import describe_site
from edgenavi.console.training import Training
from edgenavi.console.uploads import store_uploads
from shared.errors import InputError
from shared.navigation.graph import fill_gaps, walk_faults


class _Way(msgspec.Struct):
    through: Waypoints


def add_page_routes(app: Flask, editor: Editor, planning: Planning, training: Training) -> None:
    @app.before_request
    def refuse_what_comes_late() -> None:
        """Refuses a request that the page has given up on, so that nothing happens after it has said so."""
        if time.time() > request.headers.get("Edgenavi-Deadline", math.inf, float):
            abort(408, "the request took too long to arrive, so nothing was done")

    @app.get("/api/status")
    def status() -> Response:
        """Answers the page's poll, without waiting for an edit."""
        return reply(
            {
                "version": editor.version(),
                "trained": planning.trained_at(),
                "training": training.progress,
                "clock": time.time(),
            }
        )

    _add_site(app, editor)
    _add_training(app, planning, training)


def _add_site(app: Flask, editor: Editor) -> None:
    def changed(outcome: object) -> Response:
        return reply({"outcome": outcome, "site": describe_site(editor)})

    @app.get("/api/site")
    def show() -> Response:
        return reply(describe_site(editor))

    @app.get("/api/backdrop")
    def backdrop() -> Response:
        picture = editor.store.read_backdrop(editor.required_name()) or abort(404, "this site has no picture")
        return Response(picture.png, mimetype="image/png")

    @app.post("/api/edit")
    def edit() -> Response:
        return changed(editor.edit(seen_version(), read_body(EditRequest)))

    @app.post("/api/<any(undo, redo):way>")
    def step(way: str) -> Response:
        return changed({"notes": [], "label": editor.step(way, seen_version())})

    @app.post("/api/import")
    def import_() -> Response:
        radius = request.form.get("radius", ImportOptions.radius, float)
        with tempfile.TemporaryDirectory() as folder:
            try:
                chosen = store_uploads(request.files.getlist("files"), Path(folder), radius)
                return changed(editor.import_map(seen_version(), *chosen))
            except InputError as error:
                raise InputError(str(error).replace(f"{folder}/", "")) from None

    @app.post("/api/way")
    def way() -> Response:
        graph = editor.graph()
        route = fill_gaps(graph, read_body(_Way).through)
        if walk_faults(graph, route):
            raise InputError("no open lanes lead there")
        return reply({"route": route})


def _add_training(app: Flask, planning: Planning, training: Training) -> None:
    @app.post("/api/training/start")
    def start_training() -> Response:
        training.start(planning.training_request())
        return reply(training.progress)

    @app.post("/api/training/stop")
    def stop_training() -> Response:
        training.stop()
        return reply({})


def seen_version() -> str:
    return request.headers.get("If-Match", "").strip('"') or abort(
        428, "If-Match must hold the site's version"
    )
