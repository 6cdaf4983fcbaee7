"""The routes with which the page edits and trains a site. A change carries the version it saw in If-Match."""

import math
import time
from itertools import groupby, pairwise

import msgspec
from flask import Flask, Response, abort, request

from edge_client.maps.naming import add_placed_names, notes_on_placements, place_names
from edgenavi.console.bodies import read_body, reply
from edgenavi.console.editing import Editor, EditRequest, Waypoints
from edgenavi.console.history import Way
from edgenavi.console.planning import Planning
from edgenavi.console.site_view import describe_meanings, describe_site
from edgenavi.console.training import Training
from edgenavi.console.uploads import ImportForm, choose_map, stored
from shared.errors import InputError
from shared.navigation.graph import fill_gaps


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

    @app.get("/api/meanings")
    def meanings() -> Response:
        return reply(describe_meanings(editor, planning))

    _add_site(app, editor)
    _add_training(app, planning, training)


def _add_site(app: Flask, editor: Editor) -> None:
    def changed(outcome: object) -> Response:
        return reply({"outcome": outcome, "site": describe_site(editor, _tab())})

    @app.get("/api/site")
    def show() -> Response:
        return reply(describe_site(editor, _tab()))

    @app.get("/api/backdrop")
    def backdrop() -> Response:
        picture = editor.store.read_backdrop(editor.required_name()) or abort(404, "this site has no picture")
        return Response(picture.png, mimetype="image/png")

    @app.post("/api/edit")
    def edit() -> Response:
        return changed(editor.edit(_tab(), seen_version(), read_body(EditRequest)))

    @app.post("/api/<any(undo, redo):way>")
    def step(way: Way) -> Response:
        return changed({"label": editor.take_back(_tab(), way)})

    @app.post("/api/lost/restore")
    def restore() -> Response:
        return changed(editor.restore(_tab(), seen_version()))

    @app.post("/api/lost/give-up")
    def give_up() -> Response:
        return changed(editor.give_up(seen_version()))

    @app.post("/api/import")
    def import_() -> Response:
        form = ImportForm.of(request.form)
        with stored(request.files.getlist("files")) as files:
            file, options = choose_map(files, form)
            return changed(editor.import_map(_tab(), seen_version(), file, options, form.confirmed))

    @app.post("/api/names")
    def preview_names() -> Response:
        name = editor.required_name()
        with stored(request.files.getlist("file")) as files:
            placements = place_names(editor.store, name, files[0])
        named = add_placed_names(editor.store.read_map(name), placements)
        return reply({"placements": placements, "notes": notes_on_placements(named, placements)})

    @app.post("/api/way")
    def way() -> Response:
        graph, through = editor.graph(), [each for each, _ in groupby(read_body(_Way).through)]
        if gone := [each for each in through if each not in graph.index]:
            raise InputError(f"waypoint {gone[0]} is no longer on the map")
        route = fill_gaps(graph, through)
        for a, b in pairwise(route):
            if not graph.linked(a, b):
                raise InputError(f"no open lanes lead from {a!r} to {b!r}")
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


def _tab() -> str:
    """Returns the id of the browser's tab, each of which undoes its own edits."""
    return request.headers.get("Edgenavi-Tab", "")[:100]


def seen_version() -> str:
    return request.headers.get("If-Match", "").strip('"') or abort(
        428, "If-Match must hold the site's version"
    )
