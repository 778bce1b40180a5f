"""`speckleqc user`."""

import getpass
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from speckleqc.errors import InputError
from speckleqc.records.event import command_line
from speckleqc.settings.station import load_station
from speckleqc.store.edits.users import MAX_PASSWORD, Role, Users


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("add", help="add a user, or give one a new password and role")
    remove = actions.add_parser("remove", help="remove a user, who is logged out at once")
    for action in (add, remove, actions.add_parser("list", help="show the users")):
        action.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    for action in (add, remove):
        action.add_argument("name", metavar="NAME")
    add.add_argument("--role", type=str.lower, choices=get_args(Role), required=True)


def run(arguments: Namespace) -> int:
    station = load_station(arguments.config)
    users = Users(station.data_dir)
    if arguments.action == "add":
        users.add(arguments.name, arguments.role, _password(), command_line())
    elif arguments.action == "remove":
        users.remove(arguments.name, command_line())
    listed = users.read().users.values()
    print("\n".join(f"{user.role:9} {user.name}" for user in listed) or "No users: the page only reads.")
    if listed and not station.web:
        print(f"The page is off. Add 'web: {{port: 8080}}' to {arguments.config}.")
    return 0


def _password() -> str:
    """Never an argument, which other users of the PC could see."""
    if not sys.stdin.isatty():
        return sys.stdin.readline(2 * MAX_PASSWORD).rstrip("\r\n")
    try:
        if (password := getpass.getpass("Password: ")) == getpass.getpass("The same again: "):
            return password
    except EOFError:
        raise InputError("No password was typed. Run this again.") from None
    raise InputError("The two passwords differ. Run this again.")
