"""The set-up page's addresses for a recipe. The draft lives in the browser, and comes with each request."""

import difflib
import json
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, Response, abort, jsonify

from speckleqc.cameras.base import GOOD_PART
from speckleqc.errors import CameraError, InputError
from speckleqc.images import Image
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.review.repeatability import ENOUGH_GOOD
from speckleqc.service.running import Running
from speckleqc.service.setup import Setup
from speckleqc.service.workbench.draft import settings_of, text_of
from speckleqc.service.workbench.good_parts import GoodParts, ask_for_limits, take_limits
from speckleqc.service.workbench.mode import SetupMode
from speckleqc.service.workbench.request_body import body
from speckleqc.service.workbench.saving import parsed, save_recipe, stamp_of
from speckleqc.service.workbench.trial import recent_parts
from speckleqc.store.history import History
from speckleqc.web.access.gate import require

LISTED_VERSIONS = 100


@dataclass
class Draft:
    text: str
    settings: dict[str, Any] | None = None  # changes to be written into the text
    stamp: str = ""  # of the text that it began from


class RecipeViews:
    def __init__(self, running: Running, mode: SetupMode) -> None:
        self._running, self._mode = running, mode

    def add_to(self, api: Blueprint) -> None:
        api.get("/recipes/<int:number>")(self.recipe)
        views = self.edit, self.outline, self.reference, self.good, self.discard, self.propose, self.review
        for view in (*views, self.save):
            api.post(f"/recipes/<int:number>/{view.__name__}")(view)

    def recipe(self, number: int) -> Response:
        versions = self._setup(number).versions(number)
        text, listed = versions.text(), versions.versions()[:LISTED_VERSIONS]
        return jsonify(
            text=text,
            stamp=stamp_of(text),
            versions=[each._asdict() for each in listed],
            **self._counts(number),
        )

    def edit(self, number: int) -> Response:
        """Settings from the page's boxes become text even if they are wrong. Typed text must be right."""
        draft, setup, problem = body(Draft), self._setup(number), None
        text = draft.text if draft.settings is None else text_of(draft.settings, draft.text)
        try:
            parsed(setup, number, text, finished=False)
        except InputError as error:
            if draft.settings is None:
                raise
            problem = str(error)
        return _in_order(text=text, settings=settings_of(text), problem=problem)

    def outline(self, number: int) -> Response:
        """The part as the station would find it in the live picture, less the draft's masks."""
        recipe = parsed(self._setup(number), number, body(Draft).text, finished=False)
        tracker = Inspector(recipe).baseline(self._mode.view("speckle").frame().image).tracker
        return jsonify(outline=tracker.part.outline, cells=int(tracker.on_part.sum()))

    def reference(self, number: int) -> Response:
        return self._capture(number, reference=True)

    def good(self, number: int) -> Response:
        return self._capture(number, reference=False)

    def discard(self, number: int) -> Response:
        with self._mode.working():
            self._good_parts(number).discard()
        return jsonify(self._counts(number))

    def propose(self, number: int) -> Response:
        setup, text = self._setup(number), body(Draft).text
        parsed(setup, number, text, finished=False)
        settings, asking = settings_of(text), settings_of(text)
        if setup.station.cameras.speckle:
            asking["displacement"] = asking.get("displacement") or {}
            ask_for_limits(asking["displacement"])
        with self._mode.working():
            good = self._good_parts(number)
            lines, proposed = good.study(parsed(setup, number, text_of(asking, text), finished=False))
        if good.parts < ENOUGH_GOOD:
            lines.insert(0, f"Only {good.parts} good parts. Take {ENOUGH_GOOD} for firm figures.")
        limits = list(take_limits(settings, proposed))
        return jsonify(report="\n".join(lines), limits=limits, text=text_of(settings, text))

    def review(self, number: int) -> Response:
        setup, text = self._setup(number), body(Draft).text
        with self._mode.working():
            recipe = self._fit_to_run(number, text)
            trial = recent_parts(History(setup.station.data_dir), setup.recipes[number].name, recipe)
        lines = difflib.unified_diff(setup.versions(number).text().splitlines(), text.splitlines(), n=2)
        return jsonify(changes=[line for line in list(lines)[2:] if not line.startswith("@@")], **trial)

    def save(self, number: int) -> Response:
        draft = body(Draft)
        with self._mode.working():
            self._fit_to_run(number, draft.text)
            version = save_recipe(self._running, number, draft.text, draft.stamp, require("engineer"))
        return jsonify(version=version)

    def _fit_to_run(self, number: int, text: str) -> Recipe:
        """Raises InputError, also if its shapes do not fit the camera's picture."""
        recipe = parsed(self._setup(number), number, text, finished=True)
        if "speckle" not in self._mode.views:
            return recipe
        view = self._mode.view("speckle")
        if view.camera.settings.geometry != self._mode.kept["speckle"].geometry:
            raise InputError("The camera's new region is not saved. Save the camera's settings first.")
        try:
            image = view.frame().image
        except CameraError:  # the first reference checks it instead
            return recipe
        measured = Inspector(recipe).baseline(image).layout.measured
        if measured is not None and not measured.any():
            raise InputError("The masks cover the whole picture. Delete one, or make it smaller.")
        return recipe

    def _capture(self, number: int, *, reference: bool) -> Response:
        section = parsed(self._setup(number), number, body(Draft).text, finished=False).displacement
        with self._mode.working():
            good = self._good_parts(number)
            part_id = f"{good.count('reference') + reference} {GOOD_PART}"
            own_id = part_id if section and section.per_part else None
            if reference:
                good.add({"reference": self._grab("speckle", own_id, for_reference=True)})
            else:
                ids = {"speckle": own_id, "microscope": part_id}
                good.add(
                    {role: self._grab(role, ids[role], for_reference=False) for role in self._mode.views}
                )
        return jsonify(self._counts(number))

    def _grab(self, role: str, part_id: str | None, *, for_reference: bool) -> Image:
        view = self._mode.view(role)
        with view.in_use:
            view.chessboard = False
            view.camera.present(part_id, for_reference=for_reference)
            return view.camera.grab()

    def _good_parts(self, number: int) -> GoodParts:
        setup = self._setup(number)
        geometry = [view.camera.settings.geometry for view in self._mode.views.values()]
        return GoodParts(setup.station.data_dir, f"{setup.recipe_files[number]} {geometry}")

    def _counts(self, number: int) -> dict[str, int]:
        good = self._good_parts(number)
        return {"references": good.count("reference"), "good_parts": good.parts}

    def _setup(self, number: int) -> Setup:
        setup = self._running.setup
        return setup if number in setup.recipes else abort(404, f"The station has no recipe {number}.")


def _in_order(**values: Any) -> Response:
    """`jsonify` sorts keys, which would reorder a recipe."""
    return Response(json.dumps(values), mimetype="application/json")
