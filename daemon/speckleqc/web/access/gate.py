"""The login page, and the checks that stand before every action."""

import ipaddress
import re
import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, abort, g, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask_wtf.csrf import CSRFError, generate_csrf, validate_csrf
from werkzeug import Response
from werkzeug.exceptions import TooManyRequests, Unauthorized
from wtforms import ValidationError

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.records.event import Origin
from speckleqc.settings.section import LOOPBACK_NAMES
from speckleqc.settings.station import Station
from speckleqc.store.edits.users import Role, Users
from speckleqc.web.access.sessions import Sessions

NO_USERS = "This station has no users, so the page only reads. Add one with 'speckleqc user add'."
NO_HTTPS = (
    "A password would cross the network in clear. Open the page on the station's own PC as localhost, "
    "or set web.https_port in the station file."
)


def require(role: Role) -> Origin:
    """The logged-in user, who has this role or is an engineer. Refuses the request otherwise."""
    if not g.user:
        abort(401, "Log in first.")
    if g.user.role not in (role, "engineer"):
        abort(403, f"Only an {role} may do this. Log in as one.")
    return Origin(interface="page", user=g.user.name)


class Gate:
    def __init__(self, station: Station, health: Health) -> None:
        assert station.web
        self._web = station.web
        self._users = Users(station.data_dir)
        self._sessions = Sessions(self._users, health)

    def add_to(self, app: Flask) -> None:
        app.secret_key = secrets.token_bytes()
        app.session_interface = _Cookies()
        app.config.update(
            SESSION_COOKIE_NAME=f"speckleqc-{self._web.port}",  # a cookie goes to every port of a PC
            SESSION_COOKIE_SAMESITE="Strict",
            WTF_CSRF_TIME_LIMIT=None,
        )
        app.jinja_env.globals.update(csrf_token=generate_csrf, has_users=self._has_users)
        app.before_request(self._check)
        views = Blueprint("gate", __name__)
        views.route("/login", methods=["GET", "POST"])(self.login)
        views.post("/logout")(self.logout)
        app.register_blueprint(views)

    def login(self) -> Response | tuple[str, int]:
        if not self._users.read().users:
            abort(403, NO_USERS)
        if not _private():
            if not self._web.https_port or request.method == "POST":
                abort(403, NO_HTTPS)
            host = re.sub(r":[0-9]+$", "", request.host)
            return redirect(f"https://{host}:{self._web.https_port}{request.full_path}")
        if request.method != "POST":
            return render_template("login.html", problem=None), 200
        try:
            token = self._sessions.log_in(
                request.form.get("name", ""), request.form.get("password", ""), request.remote_addr or ""
            )
        except (Unauthorized, TooManyRequests) as error:
            return render_template("login.html", problem=error.description), error.code
        self._sessions.log_out(session.get("token", ""))
        session.clear()
        session["token"] = token
        return redirect(url_for("setup" if request.args.get("then") == "setup" else "live"), 303)

    def logout(self) -> Response:
        self._sessions.log_out(session.get("token", ""))
        session.clear()
        return redirect(url_for("live"), 303)

    def _has_users(self) -> bool:
        try:
            return bool(self._users.read().users)
        except StoreError:
            return True  # the login page explains it

    def _check(self) -> None:
        g.user = None
        if _private():
            with suppress(StoreError):
                g.user = self._sessions.user(session.get("token", ""))
        if request.method in ("GET", "HEAD", "OPTIONS") or not request.endpoint:
            return
        own = f"{request.scheme}://{request.host}"
        if request.headers.get("Origin", own) != own:
            abort(403, "This request came from another site, so nothing was done.")
        if request.endpoint != "gate.login":
            require("operator")
        try:
            validate_csrf(request.headers.get("X-CSRF-Token") or request.form.get("csrf_token"))
        except ValidationError:
            raise CSRFError("This form is out of date, so nothing was done. Load the page again.") from None


def _private() -> bool:
    """Whether this request is hidden from the network: it is encrypted, or it never left this PC."""
    if request.is_secure:
        return True
    by_loopback_name = urlsplit(f"//{request.host}").hostname in LOOPBACK_NAMES
    return by_loopback_name and ipaddress.ip_address(request.remote_addr or "0.0.0.0").is_loopback


class _Cookies(SecureCookieSessionInterface):
    """A cookie that was set over HTTPS is never sent without it."""

    def get_cookie_secure(self, app: Any) -> bool:
        return request.is_secure

    def get_cookie_name(self, app: Any) -> str:
        return ("__Host-" if request.is_secure else "") + super().get_cookie_name(app)
