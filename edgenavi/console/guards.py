"""Keeps other web sites, and other people on the network, away from the console."""

import ipaddress
import secrets
from urllib.parse import urlsplit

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


def is_loopback(host: str) -> bool:
    """Whether the host is spelt as loopback.

    A name that merely resolves to loopback may be another site's.
    """
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def guard(app: Flask, token: str | None) -> None:
    """Makes the app require the token, or without one serve only requests that are addressed to loopback."""

    @app.before_request
    def check() -> Response | None:
        _refuse_other_sites()
        if token:
            return _require(token)
        # DNS rebinding makes another site's page our origin, but its requests still carry that site's name.
        if not is_loopback(_host_name()):
            abort(403, "this console answers only at localhost; --host offers it to others, with a token")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _host_name() -> str:
    try:
        return urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return ""


def _refuse_other_sites() -> None:
    """Refuses all from other web sites but a link to the page. Browsers send `Origin` with any change."""
    origin, source = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
    foreign_origin = origin is not None and origin.partition("://")[2] != request.host
    if foreign_origin or (source not in ("same-origin", "none") and request.endpoint != "page"):
        abort(403, "another site's page may not use this console")


def _require(token: str) -> Response | None:
    """Requires the token. The address that the command prints holds it once, and a cookie takes its place."""
    cookie = f"edgenavi-{request.environ['SERVER_PORT']}"  # A host's cookies are shared by all its ports.
    in_address = request.args.get("token") if request.endpoint == "page" else None
    in_header = request.authorization.token if request.authorization else None
    given = in_address or in_header or request.cookies.get(cookie) or ""
    if not secrets.compare_digest(given.encode(), token.encode()):
        abort(401, "open the whole address that `edgenavi console` printed, with its token")
    if not in_address:
        return None
    response = redirect("/")
    response.set_cookie(cookie, token, max_age=365 * 86400, httponly=True, samesite="Lax")
    return response
