"""What an operator can do from the page. Each action is one of the station's own commands."""

from collections.abc import Callable
from concurrent import futures

from flask import Blueprint, Flask, abort, flash, redirect, request, url_for
from pydantic import TypeAdapter, ValidationError
from werkzeug import Response

from speckleqc.errors import SpeckleError
from speckleqc.health import Health
from speckleqc.records.commands import Command, Reply, Submit
from speckleqc.records.event import Event
from speckleqc.records.status import StationStatus
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.store.history import History
from speckleqc.web.access.gate import require

DECISIONS = {"scrap": "Scrap", "rework": "Rework", "use": "Use as it is"}
MAX_NOTE = 500
REPLY_S = 70  # a wired station waits up to a minute for the pulse that brings a reference
# The station's refusals name the keys of its MQTT commands, which are boxes here.
IN_PAGE_WORDS = {
    'Add "replace": true to replace it.': "Tick 'Replace the old one' to replace it.",
    'send {"command": "reference", "replace": true, "new_area": true}.': "tick 'The part has a new size'.",
    "Add a part_id.": "Type the part id.",
    "Leave out the part_id": "Leave the part id empty",
}

_COMMAND: TypeAdapter[Command] = TypeAdapter(Command)


class Actions:
    def __init__(
        self,
        submit: Submit,
        status: Callable[[], StationStatus],
        book: RecipeBook,
        history: History,
        health: Health,
    ) -> None:
        self._submit, self._history, self._health = submit, history, health
        self.status, self.book = status, book
        self.choices = DECISIONS

    def add_to(self, app: Flask) -> None:
        app.jinja_env.globals.update(actions=self)
        views = Blueprint("actions", __name__, url_prefix="/actions")
        for view in (self.trigger, self.reference, self.recipe, self.lot, self.baseline, self.check):
            views.post(f"/{view.__name__}")(view)
        views.post("/decision/<int:result_id>")(self.decision)
        app.register_blueprint(views)

    def decisions(self, result_id: int) -> list[Event]:
        try:
            return self._history.decisions(result_id)
        except SpeckleError:  # a part in memory is still worth showing without them
            return []

    def trigger(self) -> Response:
        reply = self._send(command="inspect", part_id=_part_id())
        if reply.id:
            message = f"Result {reply.id} was triggered by hand"
            self._health.record("trigger", message, require("operator"), result_id=reply.id)
        return _answer(reply, f"Triggered as result {reply.id}.")

    def reference(self) -> Response:
        ticks = {key: key in request.form for key in ("replace", "new_area")}
        return _answer(
            self._send(command="reference", part_id=_part_id(), **ticks), "The reference is taken."
        )

    def recipe(self) -> Response:
        name = request.form["name"]
        return _answer(self._send(command="recipe", name=name), f"The recipe is now {name}.")

    def lot(self) -> Response:
        lot = request.form["lot"].strip()
        reply = self._send(command="tags", tags={"lot": lot})
        return _answer(reply, f"The lot is now {lot}." if lot else "No lot is set now.")

    def baseline(self) -> Response:
        return _answer(self._send(command="baseline"), "The next good parts give a new baseline for drift.")

    def check(self) -> Response:
        return _answer(self._send(command="check"), "The check specimen reads right.")

    def decision(self, result_id: int) -> Response:
        """An event of its own, so the stored result stays as it is."""
        origin, decision = require("operator"), request.form.get("decision", "")
        note = request.form.get("note", "").strip()
        result = self._history.result(result_id) or abort(404, f"There is no result {result_id}.")
        if result.verdict == "PASS":
            abort(409, "This part passed, so it needs no decision.")
        if decision not in DECISIONS or len(note) > MAX_NOTE:
            abort(400, f"Choose a decision, and keep the note within {MAX_NOTE} characters.")
        message = f"Decision on result {result_id} ({result.verdict}): {DECISIONS[decision].lower()}"
        self._health.record(
            "decision",
            message,
            origin,
            result_id=result_id,
            part_id=result.part_id,
            decision=decision,
            note=note,
        )
        return redirect(url_for("result", result_id=result_id), 303)

    def _send(self, **fields: object) -> Reply:
        origin = require("operator")
        try:
            return self._submit(_COMMAND.validate_python(fields), origin=origin).result(REPLY_S)
        except ValidationError:
            return Reply(ok=False, error="That text is too long, or empty. Correct it and try again.")
        except futures.TimeoutError:
            return Reply(ok=False, error="The station has not answered yet. Look at its alarms.")


def _part_id() -> str | None:
    return request.form.get("part_id", "").strip() or None


def _answer(reply: Reply, done: str) -> Response:
    message = reply.error or done
    for theirs, ours in IN_PAGE_WORDS.items():
        message = message.replace(theirs, ours)
    flash(message[:1000], "PASS" if reply.ok else "FAIL")  # it travels in the cookie
    return redirect(url_for("live"), 303)
