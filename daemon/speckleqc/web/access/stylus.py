"""The page of stylus readings: what to measure, a form for the reading, and the running check."""

from pathlib import Path

from flask import Blueprint, Flask, flash, redirect, render_template, request, url_for
from werkzeug import Response

from speckleqc.errors import InputError
from speckleqc.store.edits.readings import Readings
from speckleqc.store.history import History
from speckleqc.stylus.accuracy import accuracies
from speckleqc.stylus.entry import Typed, enter, name_of, withdraw
from speckleqc.stylus.worklist import worth_measuring
from speckleqc.web.access.gate import require

WANTED_PARTS = 10
SHOWN_READINGS = 30


class StylusPage:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir

    def add_to(self, app: Flask) -> None:
        app.get("/stylus", endpoint="stylus")(self.show)
        views = Blueprint("readings", __name__, url_prefix="/stylus")
        views.post("/enter")(self.enter)
        views.post("/withdraw/<int:result_id>")(self.withdraw)
        app.register_blueprint(views)

    def show(self) -> str:
        readings = Readings(self._data_dir).read()
        return render_template(
            "stylus.html",
            wanted=worth_measuring(History(self._data_dir), readings, WANTED_PARTS),
            accuracies=list(accuracies(readings)),
            count=len(readings),
            newest=sorted(readings, key=lambda each: -each.revision)[:SHOWN_READINGS],
        )

    def enter(self) -> Response:
        form = request.form
        typed = Typed(form.get("ra_um", ""), form.get("part_id", ""), form.get("result", ""))
        try:
            return _answer(enter(self._data_dir, [typed], require("operator"))[0].text, "PASS")
        except InputError as error:
            return _answer(str(error), "FAIL")

    def withdraw(self, result_id: int) -> Response:
        try:
            reading = withdraw(self._data_dir, result_id, require("operator"))
        except InputError as error:
            return _answer(str(error), "FAIL")
        return _answer(f"{name_of(reading)} no longer has a reading.", "PASS")


def _answer(message: str, state: str) -> Response:
    flash(message[:500], state)  # it travels in the cookie
    return redirect(url_for("stylus"), 303)
