"""`speckleqc history --events`."""

from argparse import Namespace

from speckleqc.cli.wording import printable
from speckleqc.errors import InputError
from speckleqc.records import local_time, unix_s
from speckleqc.store.history import History, Query

ROW = "{:19}  {:14}  {:24}  {}"
_ONLY_FOR_RESULTS = ("id", "part", "verdict", "recipe_name", "tag", "plot", "series")


def print_events(history: History, query: Query, arguments: Namespace, limit: int) -> None:
    for name in _ONLY_FOR_RESULTS:
        if getattr(arguments, name, None) is not None:
            option = f"--{name.replace('_', '-')}"
            raise InputError(f"{option} is for results. With --events, use --since, --until and --limit.")
    events = history.events(query.since_s, query.until_s, arguments.events, limit + 1)
    if arguments.json:
        for event in events[:limit]:
            print(event.to_json())
        return
    print(ROW.format("local time", "kind", "interface and user", "event") if events else "No event matches.")
    for event in events[:limit]:
        local = local_time(unix_s(event.time))
        message = f"{event.details['code']}: {event.message}" if event.kind == "alarm" else event.message
        print(printable(ROW.format(local, event.kind, f"{event.interface} {event.user or ''}", message)))
    if len(events) > limit:
        print("For older ones, raise --limit or add --until.")
