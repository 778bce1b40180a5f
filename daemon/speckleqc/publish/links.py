"""The links that a station's settings call for."""

from collections.abc import Callable

from speckleqc.health import Health
from speckleqc.publish.credentials import load_credentials
from speckleqc.publish.json_link import JsonLink
from speckleqc.publish.link import Context, Link
from speckleqc.publish.sparkplug.node import EdgeNode
from speckleqc.records.commands import Submit
from speckleqc.records.status import StationStatus
from speckleqc.settings.station import Station
from speckleqc.store.ledger import Ledger

__all__ = ["Link", "channels", "open_links"]


def channels(station: Station) -> list[str]:
    """The ledger's outbox channels."""
    return [kind.channel for kind in _kinds(station)]


def open_links(
    station: Station, ledger: Ledger, health: Health, submit: Submit, status: Callable[[], StationStatus]
) -> list[Link]:
    """Connects nothing yet. Raises InputError for an unusable password or certificate."""
    context = Context(station, load_credentials(station.mqtt), ledger, health, submit, status)
    return [kind(context) for kind in _kinds(station)]


def _kinds(station: Station) -> list[type[Link]]:
    return [JsonLink, EdgeNode] if station.sparkplug else [JsonLink]
