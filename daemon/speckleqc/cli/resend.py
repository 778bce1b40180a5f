"""`speckleqc resend`: finds results in the history, and asks the running station to publish them again."""

import getpass
from argparse import ArgumentParser, Namespace
from contextlib import closing
from itertools import islice

from speckleqc.cli.search import add_search_arguments, query_of
from speckleqc.errors import InputError
from speckleqc.publish.commander import Commander
from speckleqc.publish.credentials import load_credentials, login_of
from speckleqc.records.commands import Resend
from speckleqc.records.event import command_line
from speckleqc.settings.station import load_station
from speckleqc.store.history import History
from speckleqc.store.resends import MAX_WAITING


def add_arguments(parser: ArgumentParser) -> None:
    add_search_arguments(parser)
    parser.add_argument(
        "--sparkplug",
        action="store_const",
        dest="format",
        const="sparkplug",
        default="json",
        help="send them to the Sparkplug host, not as JSON",
    )
    parser.add_argument(
        "--login",
        metavar="USER",
        help="use the broker as this user, not as the station; asks for the password",
    )


def run(arguments: Namespace) -> int:
    station = load_station(arguments.config)
    found = History(station.data_dir).stream(query_of(arguments))
    ids = sorted(entry.id for entry in islice(found, MAX_WAITING + 1))
    if not ids:
        raise InputError("No stored result matches. Widen the search, or check it with 'speckleqc history'.")
    if len(ids) > MAX_WAITING:
        raise InputError(f"Over {MAX_WAITING:,} results match. Narrow the search with --id or --since.")
    if arguments.login:
        mqtt, credentials = login_of(station.mqtt, arguments.login, getpass.getpass("Broker password: "))
    elif station.mqtt.password_credential:
        raise InputError(
            "Only the service is given the station's password. Add --login with a user who may command."
        )
    else:
        mqtt, credentials = station.mqtt, load_credentials(station.mqtt)
    user = command_line().user or ""
    with closing(Commander(station.station, mqtt, credentials, user)) as commander:
        for first_id, last_id in _runs(ids):
            command = Resend(command="resend", first_id=first_id, last_id=last_id, format=arguments.format)
            reply = commander.ask(command)
            if not reply["ok"]:
                raise InputError(f"The station refused the results from {first_id} on. {reply['error']}")
            print(f"Queued to be sent again: {reply['queued']:,}, with ids {first_id}..{last_id}.")
    return 0


def _runs(ids: list[int]) -> list[list[int]]:
    """The first and last of each run of consecutive ids."""
    runs: list[list[int]] = []
    for result_id in ids:
        if runs and runs[-1][1] + 1 == result_id:
            runs[-1][1] = result_id
        else:
            runs.append([result_id, result_id])
    return runs
