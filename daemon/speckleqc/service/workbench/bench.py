"""The set-up page as one part of a running station."""

from collections.abc import Mapping

from flask import Blueprint, Flask, Response, g, jsonify, redirect, render_template, request, url_for
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import HTTPException

from speckleqc.cameras.adjustable import AdjustableCamera
from speckleqc.errors import InputError, SpeckleError
from speckleqc.health import Health
from speckleqc.records.reasons import Reason
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.service.running import Running
from speckleqc.service.workbench.camera_views import CameraViews
from speckleqc.service.workbench.mode import IN_SETUP, SetupMode, adjustable
from speckleqc.service.workbench.recipe_views import RecipeViews
from speckleqc.web.access.gate import require
from speckleqc.worker import Worker

TICK_S = 0.5
UNFINISHED = Reason(
    code="setup", message="The recipe has no limit yet, so no part is judged. Finish it on the set-up page."
)


class Workbench(Worker):
    def __init__(
        self, running: Running, cameras: Mapping[str, AdjustableCamera], book: RecipeBook, health: Health
    ) -> None:
        super().__init__("set-up")
        self._running, self._book, self._health = running, book, health
        self._mode = SetupMode(cameras, health, wired=running.setup.station.trigger.type == "hardware")

    def hold(self) -> Reason | None:
        """Why no part may be judged now."""
        return IN_SETUP if self._mode.active else UNFINISHED if self._unfinished else None

    def run(self) -> None:
        for view in self._mode.views.values():
            view.start()
        while not self.stopping.is_set():
            self._mode.end_if_idle()
            if self._unfinished:
                self._health.alarm("unfinished_recipe", UNFINISHED.message)
            else:
                self._health.clear("unfinished_recipe")
            self.stopping.wait(TICK_S)
        for view in self._mode.views.values():
            view.stop()

    def add_to(self, app: Flask) -> None:
        app.get("/setup", endpoint="setup")(self.page)
        api = Blueprint("workbench", __name__, url_prefix="/setup")
        api.before_request(_engineers_only)
        api.register_error_handler(HTTPException, _explain)
        api.register_error_handler(SpeckleError, _explain)
        api.get("/state")(self.state)
        for view in (self.begin, self.end, self.touch):
            api.post(f"/{view.__name__}")(view)
        CameraViews(self._running, self._mode, self._health).add_to(api)
        RecipeViews(self._running, self._mode).add_to(api)
        app.register_blueprint(api)

    def page(self) -> str | AnyResponse:
        if not g.user:
            return redirect(url_for("gate.login", then="setup"))
        require("engineer")
        names, number = self._book.names, request.args.get("recipe", type=int)
        return render_template(
            "setup.html", names=names, number=number if number in names else self._book.number or 1
        )

    def state(self) -> Response:
        mode, cameras = self._mode, {}
        for role, view in mode.views.items():
            settings = view.camera.settings
            saved = not mode.active or adjustable(mode.kept[role]) == adjustable(settings)
            cameras[role] = {"settings": adjustable(settings), "saved": saved, "chessboard": view.chessboard}
        return jsonify(active=mode.active, left_s=mode.left_s, cameras=cameras)

    def begin(self) -> Response:
        self._mode.begin(require("engineer"))
        return self.state()

    def end(self) -> Response:
        self._mode.end(require("engineer"))
        return self.state()

    def touch(self) -> Response:
        """A person is at the page. Its live view alone does not keep set-up going."""
        self._mode.touch()
        return self.state()

    @property
    def _unfinished(self) -> bool:
        return self._book.number in self._running.setup.unfinished


def _engineers_only() -> None:
    require("engineer")


def _explain(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(error=error.description), error.code or 500
    return jsonify(error=str(error)), 400 if isinstance(error, InputError) else 409
