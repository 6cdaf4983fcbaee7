"""Keeps other web sites, and everyone who lacks the token, away from the console."""

import secrets

from flask import Flask, abort, redirect, request
from werkzeug import Response

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(app: Flask, token: str) -> None:
    """Makes the app require the token, on loopback too, where every account of the machine can reach it."""

    @app.before_request
    def check() -> Response | None:
        _refuse_other_sites()
        return _require(token)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _refuse_other_sites() -> None:
    """Refuses all from other web sites but a link to the page. Browsers send `Origin` with any change."""
    origin, source = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
    # `request.host` is empty for a name with an underscore, which browsers and resolvers accept.
    host = request.headers.get("Host", "")
    foreign_origin = origin is not None and origin.partition("://")[2].lower() != host.lower()
    if foreign_origin or (source not in ("same-origin", "none") and request.endpoint != "page"):
        abort(403, "another site's page may not use this console")


def _require(token: str) -> Response | None:
    """Requires the token. The address that the command prints holds it once, and a cookie takes its place."""
    cookie = f"edgenavi-{request.environ['SERVER_PORT']}"  # A host's cookies are shared by all its ports.
    in_address = request.args.get("token") if request.endpoint == "page" else None
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    in_header = credentials.strip() if scheme.lower() == "bearer" else None
    given = in_address or in_header or request.cookies.get(cookie) or ""
    if not secrets.compare_digest(given.encode(), token.encode()):
        abort(401, "open the whole address that the console printed, or send its token as a Bearer token")
    if not in_address:
        return None
    response = redirect("/")
    response.set_cookie(cookie, token, max_age=365 * 86400, httponly=True, samesite="Lax")
    return response
