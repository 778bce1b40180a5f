"""The set-up page's addresses for its cameras."""

import time
from typing import Any

from flask import Blueprint, Response, jsonify, request

from speckleqc.calibration.chessboard import find_board
from speckleqc.calibration.scale import unevenness_warning
from speckleqc.errors import InputError
from speckleqc.health import Health
from speckleqc.images import size_text
from speckleqc.recipe import CELL_PX, MAX_CELL_PX, MIN_CELL_PX, DisplacementRecipe
from speckleqc.service.running import Running
from speckleqc.service.workbench.mode import SetupMode
from speckleqc.service.workbench.quality import quality
from speckleqc.service.workbench.request_body import body
from speckleqc.service.workbench.saving import save_camera
from speckleqc.service.workbench.viewfinder import as_jpeg
from speckleqc.settings.section import Positive, Section
from speckleqc.web.access.gate import require


class Target(Section):
    square_mm: Positive


class CameraViews:
    def __init__(self, running: Running, mode: SetupMode, health: Health) -> None:
        self._running, self._mode, self._health = running, mode, health

    def add_to(self, api: Blueprint) -> None:
        api.get("/cameras/<role>/frame.jpg")(self.frame)
        api.get("/cameras/<role>/quality")(self.quality)
        api.post("/cameras/<role>/try")(self.try_settings)
        api.post("/cameras/<role>/save")(self.save_settings)
        api.post("/chessboard")(self.chessboard)
        api.post("/calibrate")(self.calibrate)

    def frame(self, role: str) -> Response:
        asked_s = time.monotonic()
        frame = self._mode.view(role).frame(request.args.get("after", -1, type=int))
        content = as_jpeg(frame.image, close_up="close_up" in request.args)
        height, width = frame.image.shape
        age_ms, waited_ms = (round(1000 * (time.monotonic() - each)) for each in (frame.began_s, asked_s))
        about = f"{frame.number} {width} {height} {age_ms} {waited_ms}"
        return Response(content, 200, {"X-Frame": about}, "image/jpeg")

    def quality(self, role: str) -> Response:
        frame, recipes = self._mode.view(role).frame(), self._running.setup.recipes
        recipe = recipes.get(request.args.get("recipe", 1, type=int), recipes[1])
        cell_px = min(max(request.args.get("cell_px", CELL_PX, type=int), MIN_CELL_PX), MAX_CELL_PX)
        draft = recipe.model_copy(update={"displacement": DisplacementRecipe(cell_px=cell_px)})
        return jsonify(quality(role, frame, draft))

    def try_settings(self, role: str) -> Response:
        with self._mode.working():
            self._mode.adjust(role, body(dict[str, Any]))
        return jsonify({})

    def save_settings(self, role: str) -> Response:
        with self._mode.working():
            new, old = self._mode.view(role).camera.settings, self._mode.kept[role]
            save_camera(self._running, role, old, new, self._health, require("engineer"))
            self._mode.kept[role] = new
        return jsonify(needs_reference=role == "speckle" and new.geometry != old.geometry)

    def chessboard(self) -> Response:
        """Lay a chessboard before a simulated camera, or take it away."""
        self._mode.view("speckle").chessboard = body(bool)
        return jsonify({})

    def calibrate(self) -> Response:
        square_mm = body(Target).square_mm
        with self._mode.working():
            image = self._mode.view("speckle").fresh_frame().image
            if not (board := find_board(image)):
                raise InputError(
                    "No chessboard was found in the picture. Lay it flat where the part's surface is, "
                    "with 7 to 30 squares across the view."
                )
        warning = unevenness_warning(board, "the picture")
        mm_per_px = float(f"{square_mm / board.square_px:.5g}")
        view_mm = " x ".join(f"{side * mm_per_px:.1f}" for side in image.shape[::-1])
        found = f"Found {board.corners} corners. The view of {size_text(image)} is {view_mm} mm. {warning}"
        return jsonify(mm_per_px=mm_per_px, message=found.strip())
