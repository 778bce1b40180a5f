"""Each kind of fault once. `make campaign` sets the variables for the long run."""

import os
import sqlite3
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.broker import Broker, wait_until
from support.campaign import Campaign
from support.station import Daemon, part, write_station
from support.witness import Witness, broken_promises

FAULTS, PARTS, SEED = (int(os.environ.get(name, 0)) for name in ("FAULTS", "PARTS", "SEED"))


@pytest.mark.timeout(400 + 10 * FAULTS)
def test_the_promises_hold_through_faults(tmp_path):
    with Campaign(tmp_path, SEED, longest_silence_s=30 if FAULTS else 1) as campaign:
        campaign.start()
        kinds = campaign.random.choices(list(campaign.kinds), list(campaign.kinds.values()), k=FAULTS)
        campaign.run(PARTS or 400, kinds or list(campaign.kinds))
    witness = campaign.witness
    verdicts = Counter(witness.verdicts.values())
    unanswered = {result_id for result_id, _ in witness.acknowledged} - witness.verdicts.keys()
    print(
        f"{campaign.parts} parts, {len(campaign.defective)} defective, {len(witness.acknowledged)} replies ok"
    )
    print(
        dict(campaign.faults),
        dict(verdicts),
        f"{len(witness.arrivals)} deliveries, {len(witness.resent)} resent",
    )
    print("Events:", dict(witness.event_counts()), "Gaps:", dict(Counter(gap[2] for gap in witness.gaps)))
    assert unanswered == set()
    assert broken_promises(witness, campaign.defective, ["unwritable_disk"]) == []
    assert min(verdicts["PASS"], verdicts["FAIL"], verdicts["INVALID"]) > 0


def test_the_checker_catches_a_result_taken_from_the_outbox(tmp_path):
    with Broker(tmp_path / "broker", persistent=True) as broker, closing(Witness(broker.port)) as witness:
        config = write_station(
            tmp_path, broker.port, frames=[part().before], trigger={"type": "interval", "seconds": 0.02}
        )
        broker.stop()
        with Daemon(config) as daemon:
            wait_until(lambda: "Result 5," in daemon.log)
            daemon.stop()
            with closing(sqlite3.connect(tmp_path / "data/station.db")) as connection, connection:
                connection.execute("DELETE FROM outbox WHERE id = 3")
            broker.start()
            daemon.start()
            wait_until(lambda: 5 in witness.verdicts)
    assert broken_promises(witness, set()) == ["result 3 is missing"]


ONE, TWO, FAR = (1, "a", "PASS", "x"), (2, "b", "FAIL", "y"), (10**12, "c", "PASS", "z")


@pytest.mark.parametrize(
    ("arrivals", "acknowledged", "gaps", "problem"),
    [
        ([ONE, TWO, ONE], [(1, "a"), (2, "b")], [], None),
        ([TWO], [(1, "a")], [(1, 1, "unwritable_disk")], None),
        ([TWO], [(1, "a")], [(1, 1, "full_outbox")], "result 1 is missing"),
        ([ONE], [(2, "b")], [], "result 2 is missing"),
        ([ONE, FAR], [], [(2, 10**12 - 1, "restore")], None),
        ([ONE, FAR], [(2, "b")], [(2, 10**12 - 1, "restore")], "result 2 is missing"),
        ([ONE, FAR], [], [(5, 10**12 - 1, "restore")], "results 2 to 4 are missing"),
        ([TWO, ONE], [], [], "result 1 came after 2"),
        ([ONE, (1, "a", "INVALID", "z")], [], [], "id 1 was used twice"),
        ([(1, "b", "PASS", "x")], [], [], "part b was given PASS"),
        ([ONE], [(1, "c")], [], "id 1 was promised to c and given to another"),
    ],
)
def test_the_checker_names_each_broken_promise(arrivals, acknowledged, gaps, problem):
    witness = SimpleNamespace(arrivals=arrivals, acknowledged=acknowledged, gaps=gaps, resent=[])
    assert broken_promises(witness, {"b"}, ["unwritable_disk"]) == ([problem] if problem else [])


def test_the_checker_names_a_result_that_changed_when_it_was_sent_again():
    witness = SimpleNamespace(arrivals=[ONE], acknowledged=[], gaps=[], resent=[ONE, (1, "a", "PASS", "z")])
    assert broken_promises(witness, set()) == ["result 1 changed when it was sent again"]
