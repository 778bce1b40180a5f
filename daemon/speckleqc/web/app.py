"""The Flask application, and what guards it."""

from collections.abc import Sequence
from typing import Protocol
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from speckleqc.errors import SpeckleError
from speckleqc.records import unix_s
from speckleqc.settings.station import Station
from speckleqc.web import captions

MAX_BODY_BYTES = 500_000  # a recipe of the largest size, as text and as settings

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would not name their origin
    "Cache-Control": "no-store",  # Back must not bring up an old verdict
}
_POLICY = HEADERS["Content-Security-Policy"]
OTHER_HEADERS = {  # by endpoint. Plotly and the report carry styles of their own.
    "trends": {"Content-Security-Policy": _POLICY.replace("style-src", "style-src 'unsafe-inline'")},
    "report_file": {
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        "frame-ancestors 'none'"
    },
    "plotly": {"Cache-Control": "no-cache"},  # it is large, so a browser keeps it and asks if it has changed
}


class Feature(Protocol):
    def add_to(self, app: Flask) -> None: ...


def make_app(station: Station, features: Sequence[Feature], only_names: set[str] | None) -> Flask:
    """With `only_names`, a request that calls the page by any other name is refused."""
    app = Flask(__name__)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals.update(station=station, wording=captions, unix_s=unix_s)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES

    @app.before_request
    def refuse_other_names() -> None:
        """Or a web site could point its own name at 127.0.0.1 and read the page through a browser here."""
        if only_names and urlsplit(f"//{request.host}").hostname not in only_names:
            cure = "Open it as localhost, or set web.host to this PC's network address."
            abort(Response(f"The page does not answer to this name. {cure}\n", 400, mimetype="text/plain"))

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS | OTHER_HEADERS.get(request.endpoint or "", {}))
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int, list[tuple[str, str]]]:
        return render_template("error.html", error=error), error.code or 500, error.get_headers()

    @app.errorhandler(SpeckleError)
    def explain_ours(error: SpeckleError) -> tuple[str, int, list[tuple[str, str]]]:
        return explain(ServiceUnavailable(str(error)))

    for feature in features:
        feature.add_to(app)
    return app
