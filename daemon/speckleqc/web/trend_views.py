"""The addresses that look at many parts: the trends and the report."""

import time
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from flask import Flask, Response, abort, render_template, request, send_file

from speckleqc.errors import InputError
from speckleqc.records.tags import parse_tags, tags_text
from speckleqc.settings.station import Station
from speckleqc.store.history import MAX_ID, History, Query
from speckleqc.web.studio import Studio

COUNTS = (100, 1000, 10_000, 100_000)
DEFAULT_COUNT = 1000
SAMPLED_PARTS = 200  # the newest, whose figures and tags the forms offer


class TrendViews:
    def __init__(self, station: Station, history: History, studio: Studio) -> None:
        self._station = station
        self._history = history
        self._studio = studio

    def add_to(self, app: Flask) -> None:
        app.get("/trends")(self.trends)
        app.get("/trends.json")(self.trend_data)
        app.get("/plotly.min.js")(plotly)
        app.get("/report")(self.report)
        app.get("/report.html")(self.report_file)

    def trends(self) -> str:
        query = self._history.pinned(_query())
        parts = self._history.find_measured(query, SAMPLED_PARTS)
        names = [
            figure.name
            for blank in {id(part.blank): part.blank for part in parts}.values()
            for figure in blank
        ]
        return render_template(
            "trends.html",
            query=query,
            counts=COUNTS,
            count=_count(),
            figures=dict.fromkeys([*names, *_figures()]),
            recipes=self._history.recipe_names(),
        )

    def trend_data(self) -> Response:
        query = self._history.pinned(_query())
        try:
            zoom = tuple(np.datetime64(datetime.fromisoformat(each)) for each in request.args.getlist("zoom"))
        except ValueError:
            abort(400, "A zoom is two local times, such as 2027-01-04T06:30.")
        arguments = self._history.data_dir, query, _count(), _figures(), zoom if len(zoom) == 2 else ()
        return Response(self._draw("trends", *arguments), mimetype="application/json")

    def report(self) -> str:
        parts = self._history.find_measured(Query(), SAMPLED_PARTS)
        tags = dict.fromkeys(tags_text({name: value}) for part in parts for name, value in part.tags.items())
        return render_template("report.html", tags=tags, recipes=self._history.recipe_names())

    def report_file(self) -> Response:
        html = self._draw(
            "report", self._history.data_dir, self._history.pinned(_query()), self._station.station
        )
        response = Response(html, mimetype="text/html")
        if "download" in request.args:
            response.headers.set("Content-Disposition", "attachment", filename="report.html")
        return response

    def _draw(self, name: str, *arguments: object) -> bytes:
        key = repr(arguments), time.monotonic() // 5  # events and baselines change without a new result
        try:
            return self._studio.draw(key, name, *arguments)
        except InputError as error:
            abort(400, str(error))


def plotly() -> Response:
    """The library's own file, from its Python package, which is never imported."""
    package = find_spec("plotly")
    assert package and package.origin
    return send_file(Path(package.origin).parent / "package_data" / "plotly.min.js")


def asked_tags() -> dict[str, str]:
    try:
        return parse_tags(filter(str.strip, request.args.getlist("tag")))
    except InputError as error:
        abort(400, str(error))


def _query() -> Query:
    try:
        since_s, until_s = (
            datetime.fromisoformat(text).timestamp() if (text := request.args.get(name)) else None
            for name in ("since", "until")
        )
    except (ValueError, OverflowError):
        abort(400, "A time is unusable. Write it as in 2027-01-04T06:30.")
    recipe, last_id = request.args.get("recipe") or None, request.args.get("last_id", MAX_ID, type=int)
    return Query(recipe=recipe, since_s=since_s, until_s=until_s, last_id=last_id, tags=asked_tags())


def _count() -> int:
    count = request.args.get("parts", DEFAULT_COUNT, type=int)
    return count if count in COUNTS else DEFAULT_COUNT


def _figures() -> tuple[str, ...]:
    return tuple(filter(None, request.args.getlist("figure")))
