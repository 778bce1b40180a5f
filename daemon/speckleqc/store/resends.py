"""Stored results that were asked for again. They wait in a queue of their own, beside the outbox."""

from contextlib import suppress
from itertools import pairwise

from speckleqc.errors import Refused, StoreError
from speckleqc.records.commands import IdRange, Resend, ResendReply
from speckleqc.store.ledger import Ledger

MAX_WAITING = 10_000  # results, in each format
MAX_MISSING_RUNS = 100


def queue_again(ledger: Ledger, command: Resend) -> ResendReply:
    """Raises Refused or StoreError, and then queues nothing."""
    if (channel := command.format) not in ledger.delivered:
        raise Refused(
            f"This station does not publish {channel}. Add it to the station file, or ask for json."
        )
    first_id, last_id = command.first_id, command.last_id or command.first_id
    if first_id > last_id:
        raise Refused(f"first_id is {first_id}, which is above last_id, {last_id}. Swap them.")
    with ledger.database.transaction(durable=True) as connection:
        query = "SELECT id FROM results WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        ids = [row[0] for row in connection.execute(query, (first_id, last_id, MAX_WAITING + 1))]
        if len(ids) > MAX_WAITING:
            raise Refused(
                f"The range holds over {MAX_WAITING} results. Ask for the ids up to {ids[-2]} first, "
                "and for the rest when those have come."
            )
        connection.executemany(
            "INSERT OR IGNORE INTO resends (channel, id) VALUES (?, ?)", [(channel, each) for each in ids]
        )
        (waiting,) = connection.execute(
            "SELECT count(*) FROM resends WHERE channel = ?", (channel,)
        ).fetchone()
        if waiting > MAX_WAITING:
            raise Refused(
                f"At most {MAX_WAITING} results can wait to be sent again. Let the earlier ones come first."
            )
    missing = [
        IdRange(first_id=before + 1, last_id=after - 1)
        for before, after in pairwise([first_id - 1, *ids, last_id + 1])
        if after > before + 1
    ]
    error = f"No result with an id from {first_id} to {last_id} is stored. Check 'speckleqc history'."
    return ResendReply(
        request_id=command.request_id,
        ok=bool(ids),
        error=None if ids else error,
        queued=len(ids),
        missing=missing[:MAX_MISSING_RUNS],
    )


class ResendOutbox:
    """Like an Outbox, but keyed by each result's turn in the queue. Safe from any thread; never raises."""

    def __init__(self, ledger: Ledger, channel: str) -> None:
        self._ledger = ledger
        self._channel = channel

    def after(self, turn: int, limit: int) -> list[tuple[int, bytes]]:
        """The turn and JSON of the first waiting results that follow `turn`."""
        query = """SELECT turn, id, zlib_json FROM resends JOIN payloads USING (id)
                   WHERE channel = ? AND turn > ? ORDER BY turn"""
        with suppress(StoreError), self._ledger.database.transaction() as connection:
            return self._ledger.sound_payloads(connection, query, (self._channel, turn), limit)
        return []

    def acknowledge(self, turn: int) -> None:
        """Let go of every result up to this turn."""
        with suppress(StoreError), self._ledger.database.transaction() as connection:
            connection.execute("DELETE FROM resends WHERE channel = ? AND turn <= ?", (self._channel, turn))

    def give_up(self, turn: int) -> None:
        """Skip the first waiting result, which the broker refuses, and report the gap."""
        with suppress(StoreError), self._ledger.database.transaction() as connection:
            for (result_id,) in connection.execute("SELECT id FROM resends WHERE turn = ?", (turn,)):
                self._ledger.gaps.add(result_id, result_id, "broker_refusal")
        self.acknowledge(turn)

    def backlog(self) -> int:
        with suppress(StoreError), self._ledger.database.transaction() as connection:
            query = "SELECT count(*) FROM resends WHERE channel = ?"
            return int(connection.execute(query, (self._channel,)).fetchone()[0])
        return 0
