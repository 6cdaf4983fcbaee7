"""Reads the JSON body of a request, and writes that of a reply."""

from typing import Any

import msgspec
from flask import Response, request

from shared.errors import InputError
from shared.reading import MIB

MAX_BODY_BYTES = 4 * MIB


def read_body(kind: Any) -> Any:
    """Returns the request's body as that msgspec type. An empty body is an empty object."""
    request.max_content_length = MAX_BODY_BYTES
    try:
        return msgspec.json.decode(request.get_data() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the request is not understood: {error}") from None


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
