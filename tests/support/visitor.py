"""A station with users, and an HTTP client that keeps cookies and logs in as a browser does."""

import http.client
import json
import re
from contextlib import closing
from http.cookies import SimpleCookie
from urllib.parse import urlencode

from support.page import Answer

from speckleqc.records.event import STATION
from speckleqc.store.edits.users import Users
from speckleqc.store.history import History

PASSWORD = "three plain words"


def add_users(folder, **roles):
    for name, role in roles.items():
        Users(folder / "data").add(name, role, PASSWORD, STATION)


def events(line, *kinds):
    """Oldest first."""
    return History(line.daemon.config.with_name("data")).events(None, None, kinds, 1000)[::-1]


class Visitor:
    def __init__(self, port, name=None, *, tls=None):
        self._port, self._tls = port, tls
        self.cookies, self.token = SimpleCookie(), ""
        if name:
            assert self.log_in(name).status == 303

    def log_in(self, name, password=PASSWORD):
        self.get("/login")
        answer = self.form("/login", name=name, password=password)
        self.get("/login")
        return answer

    def get(self, path, **headers):
        answer = self.request("GET", path, None, headers)
        if found := re.search(rb'name="csrf_token" value="(.+?)"', answer.body):
            self.token = found[1].decode()
        return answer

    def form(self, path, **fields):
        body = urlencode({"csrf_token": self.token, **fields})
        return self.request("POST", path, body, {"Content-Type": "application/x-www-form-urlencoded"})

    def act(self, action, **fields):
        """Send one of the operator's forms, and return the page that follows."""
        return self.get(self.form(f"/actions/{action}", **fields).headers["Location"]).text

    def post(self, path, body=None, **headers):
        return self.request("POST", path, json.dumps(body or {}), {"X-CSRF-Token": self.token, **headers})

    def ask(self, path, body=None, status=200):
        """One of the set-up page's addresses. With a body it is a POST."""
        answer = self.get(f"/setup/{path}") if body is None else self.post(f"/setup/{path}", body)
        assert answer.status == status, answer.text
        return json.loads(answer.body)

    def request(self, method, path, body, headers):
        cookie = "; ".join(f"{name}={each.value}" for name, each in self.cookies.items())
        kind, options = http.client.HTTPConnection, {"timeout": 200}
        if self._tls:
            kind, options["context"] = http.client.HTTPSConnection, self._tls
        with closing(kind("127.0.0.1", self._port, **options)) as connection:
            connection.request(method, path, body, {"Cookie": cookie, **headers})
            response = connection.getresponse()
            self.cookies.load(response.headers.get("Set-Cookie", ""))
            return Answer(response.status, response.headers, response.read())
