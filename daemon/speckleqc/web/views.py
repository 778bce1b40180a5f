"""The page's addresses. All of them only read."""

import threading
import time
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request
from markupsafe import Markup
from prometheus_client import CONTENT_TYPE_LATEST

from speckleqc.errors import SpeckleError
from speckleqc.records import Verdict
from speckleqc.store.history import MAX_ID, History, Query
from speckleqc.web import captions
from speckleqc.web.metrics import Metrics
from speckleqc.web.parts import Parts, ShownPart
from speckleqc.web.studio import Studio
from speckleqc.web.watch import Watch, trouble

REJECTS: tuple[Verdict, ...] = ("FAIL", "INVALID")
PAGE_SIZE = 18
RECENT_EVERY_S = 1
TREND_EVERY_S = 16
LIVE_PARTS = 100
TREND_INCHES = {LIVE_PARTS: (6, 6.6), 1000: (14, 7.5), 10_000: (14, 7.5), 100_000: (14, 7.5)}


class Views:
    def __init__(self, watch: Watch, metrics: Metrics, studio: Studio) -> None:
        self._watch = watch
        self._metrics = metrics
        self._studio = studio
        self._history = History(watch.station.data_dir)
        self._parts = Parts(watch.line, self._history)
        self._recent_lock = threading.Lock()
        self._recent_html, self._recent_due_s = "", 0.0
        self._trend_id, self._trend_due_s = 0, 0.0

    def add_to(self, app: Flask) -> None:
        routes: dict[str, Any] = {
            "/": self.live,
            "/live/now": self.now,
            "/live/recent": self.recent,
            "/rejects": self.rejects,
            "/search": self.search,
            "/trends": self.trends,
            "/trends/<int:count>/<int:last_id>.jpg": self.trend_picture,
            "/results/<int:result_id>": self.result,
            "/results/<int:result_id>.json": self.result_json,
            "/results/<int:result_id>/<name>.jpg": self.picture,
            "/healthz": self.healthz,
            "/metrics": self.metrics,
        }
        for rule, view in routes.items():
            app.get(rule)(view)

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
        typed = request.args.get("part_id", "")
        known = self._history.find(Query(part_id=typed), 1)
        return self._gallery("search.html", part_id=typed if known else typed.strip())

    def trends(self) -> str:
        choices = [count for count in TREND_INCHES if count != LIVE_PARTS]
        count = request.args.get("parts", type=int)
        count = count if count in choices else choices[0]
        return render_template("trends.html", count=count, choices=choices, last_id=self._newest_id())

    def trend_picture(self, count: int, last_id: int) -> Response:
        if count not in TREND_INCHES or last_id > self._newest_id():
            abort(404)
        arguments = self._history.data_dir, last_id, count, TREND_INCHES[count]
        return _jpeg(self._studio.draw((count, last_id), "trend", *arguments))

    def result(self, result_id: int) -> str:
        return render_template("result.html", part=self._part(result_id))

    def result_json(self, result_id: int) -> Response:
        return Response(self._part(result_id).result.to_json(), mimetype="application/json")

    def picture(self, result_id: int, name: str) -> Response:
        part = self._part(result_id)
        if name not in captions.pictures(part) and not (name == "thumbnail" and part.result.displacement):
            abort(404, "This result has no such picture, or its image was not kept.")
        return _jpeg(self._studio.draw((result_id, name), "part_picture", part, name))

    def healthz(self) -> tuple[Response, int]:
        status = self._watch.fresh_status()
        cause = trouble(status)
        alarms = [alarm.model_dump() for alarm in status.alarms]
        return jsonify(ok=not cause, error=cause, alarms=alarms), 503 if cause else 200

    def metrics(self) -> Response:
        return Response(self._metrics.text(), content_type=CONTENT_TYPE_LATEST)

    def _render_recent(self) -> str:
        part, rejects, yields, error = None, [], {}, None
        try:
            part, last = self._parts.featured(), self._history.find(Query(), LIVE_PARTS)
            first_id, newest_id = (last[-1].id, last[0].id) if last else (0, 0)
            rejects = self._history.find(Query(verdicts=REJECTS), 4)
            spans = {
                f"Last {LIVE_PARTS} parts": Query(first_id=first_id, last_id=newest_id),
                "Last hour": Query(since_s=time.time() - 3600),
                "Last 24 hours": Query(since_s=time.time() - 86400),
            }
            yields = {name: self._history.counts(span) for name, span in spans.items()}
            if newest_id != self._trend_id and time.monotonic() >= self._trend_due_s:
                self._trend_id, self._trend_due_s = newest_id, time.monotonic() + TREND_EVERY_S
        except SpeckleError as failure:  # the live verdict does not need the history
            error = str(failure)
        trend = {"count": LIVE_PARTS, "last_id": self._trend_id}
        return render_template(
            "recent.html", part=part, rejects=rejects, yields=yields, trend=trend, error=error
        )

    def _gallery(self, template: str, **conditions: Any) -> str:
        last_id = request.args.get("last_id", MAX_ID, type=int)
        entries = self._history.find(Query(last_id=last_id, **conditions), PAGE_SIZE + 1)
        older_id = entries.pop().id if len(entries) > PAGE_SIZE else None
        return render_template(template, entries=entries, older_id=older_id, **conditions)

    def _newest_id(self) -> int:
        return max((entry.id for entry in self._history.find(Query(), 1)), default=0)

    def _part(self, result_id: int) -> ShownPart:
        return self._parts.get(result_id) or abort(404, f"There is no result {result_id}, or no longer.")


def _jpeg(content: bytes) -> Response:
    return Response(content, mimetype="image/jpeg")
