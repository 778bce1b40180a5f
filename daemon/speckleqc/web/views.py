"""The page's addresses. All of them only read."""

import re
import threading
import time
from contextlib import suppress
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request
from markupsafe import Markup
from prometheus_client import CONTENT_TYPE_LATEST

from speckleqc.errors import InputError, SpeckleError
from speckleqc.records import Verdict
from speckleqc.records.tags import parse_tags
from speckleqc.store.history import MAX_ID, History, Measured, Query
from speckleqc.trends.gathering import Table
from speckleqc.trends.sketch import sketch
from speckleqc.web import captions
from speckleqc.web.metrics import Metrics
from speckleqc.web.parts import Parts, ShownPart
from speckleqc.web.studio import Studio
from speckleqc.web.trend_views import TrendViews, asked_tags
from speckleqc.web.watch import Watch, trouble

REJECTS: tuple[Verdict, ...] = ("FAIL", "INVALID")
PAGE_SIZE = 18
RECENT_EVERY_S = 1
LIVE_PARTS = 100
LIVE_CHARTS = 3


class Views:
    def __init__(self, watch: Watch, metrics: Metrics, studio: Studio) -> None:
        self._watch = watch
        self._metrics = metrics
        self._studio = studio
        self._history = History(watch.station.data_dir)
        self._parts = Parts(watch.line, self._history)
        self._recent_lock = threading.Lock()
        self._recent_html, self._recent_due_s = "", 0.0

    def add_to(self, app: Flask) -> None:
        routes: dict[str, Any] = {
            "/": self.live,
            "/live/now": self.now,
            "/live/recent": self.recent,
            "/rejects": self.rejects,
            "/search": self.search,
            "/results/<int:result_id>": self.result,
            "/results/<int:result_id>.json": self.result_json,
            "/results/<int:result_id>/<name>.jpg": self.picture,
            "/healthz": self.healthz,
            "/metrics": self.metrics,
        }
        for rule, view in routes.items():
            app.get(rule)(view)
        TrendViews(self._watch.station, self._history, self._studio).add_to(app)

    def live(self) -> str:
        recent = Markup(self.recent())  # first, as the banner must be the fresher
        return render_template("live.html", recent=recent, now=Markup(self.now()))

    def now(self) -> str:
        status = self._watch.status()
        lamps = captions.lamps(self._watch.station, status)
        return render_template(
            "now.html", banner=self._watch.banner(), status=status, lamps=lamps, now_s=time.time()
        )

    def recent(self) -> str:
        """Made once for all the browsers that are open."""
        with self._recent_lock:
            if time.monotonic() >= self._recent_due_s:
                self._recent_html = self._render_recent()
                self._recent_due_s = time.monotonic() + RECENT_EVERY_S
            return self._recent_html

    def rejects(self) -> str:
        verdicts = [verdict for verdict in REJECTS if verdict == request.args.get("verdict", verdict).upper()]
        return self._gallery("rejects.html", verdicts=verdicts or REJECTS)

    def search(self) -> str:
        """What is typed may be a part id, a result's number or a tag."""
        typed, tags = request.args.get("part_id", ""), asked_tags()
        if not self._history.find(Query(part_id=typed), 1):
            typed = typed.strip()
            with suppress(InputError):
                tags = tags or parse_tags([typed])
        if tags:
            return self._gallery("search.html", part_id=None, tags=tags)
        number = re.fullmatch(r"(?:result)?[\s#]*([0-9]{1,19})", typed.strip(), re.IGNORECASE)
        numbered = Query(first_id=int(number[1]), last_id=int(number[1])) if number else None
        return self._gallery("search.html", numbered, part_id=typed, tags={})

    def result(self, result_id: int) -> str:
        part = self._part(result_id)
        older = self._history.find(Query(last_id=result_id - 1), 1)
        newer = self._history.first(Query(first_id=result_id + 1))
        return render_template("result.html", part=part, older=older[0] if older else None, newer=newer)

    def result_json(self, result_id: int) -> Response:
        return Response(self._part(result_id).result.to_json(), mimetype="application/json")

    def picture(self, result_id: int, name: str) -> Response:
        part = self._part(result_id)
        if name not in captions.pictures(part) and not (name == "thumbnail" and part.result.displacement):
            abort(404, "This result has no such picture, or its image was not kept.")
        return Response(
            self._studio.draw((result_id, name), "part_picture", part, name), mimetype="image/jpeg"
        )

    def healthz(self) -> tuple[Response, int]:
        status = self._watch.fresh_status()
        cause = trouble(status)
        alarms = [alarm.model_dump() for alarm in status.alarms]
        return jsonify(ok=not cause, error=cause, alarms=alarms), 503 if cause else 200

    def metrics(self) -> Response:
        return Response(self._metrics.text(), content_type=CONTENT_TYPE_LATEST)

    def _render_recent(self) -> str:
        part, rejects, yields, trends, error = None, [], {}, [], None
        try:
            part, last = self._parts.featured(), self._history.find_measured(Query(), LIVE_PARTS)
            first_id, newest_id = (last[-1].entry.id, last[0].entry.id) if last else (0, 0)
            rejects = self._history.find_measured(Query(verdicts=REJECTS), 4)
            spans = {
                f"Last {LIVE_PARTS} parts": Query(first_id=first_id, last_id=newest_id),
                "Last hour": Query(since_s=time.time() - 3600),
                "Last 24 hours": Query(since_s=time.time() - 86400),
            }
            yields = {name: self._history.counts(span) for name, span in spans.items()}
            newest = [each for each in last if each.entry.recipe == last[0].entry.recipe]
            trends = Table(self._history, newest[::-1]).chosen((), LIVE_CHARTS)
        except SpeckleError as failure:  # the live verdict does not need the history
            error = str(failure)
        sketches = [(trend, Markup(sketch(trend))) for trend in trends]
        return render_template(
            "recent.html", part=part, rejects=rejects, yields=yields, sketches=sketches, error=error
        )

    def _gallery(self, template: str, also: Query | None = None, **conditions: Any) -> str:
        last_id = request.args.get("last_id", MAX_ID, type=int)
        parts = self._history.find_measured(Query(last_id=last_id, **conditions), PAGE_SIZE + 1)
        older_id = parts.pop().entry.id if len(parts) > PAGE_SIZE else None
        if also and last_id == MAX_ID:
            parts += [each for each in self._history.find_measured(also, 1) if each not in parts]
        cards = [self._card(part) for part in parts]
        return render_template(template, cards=cards, older_id=older_id, **conditions)

    def _card(self, part: Measured) -> captions.Card:
        passed = part.entry.verdict == "PASS"
        recipe = self._history.recipe(part.entry.recipe_digest) if passed else None
        picture = captions.telling_picture(part.entry, self._history.kept_roles(part.entry))
        return captions.Card(part.entry, picture, captions.gist(part, recipe))

    def _part(self, result_id: int) -> ShownPart:
        return self._parts.get(result_id) or abort(404, f"There is no result {result_id}, or no longer.")
