"""What a subscriber saw of a station, and the promises that it can check from that alone."""

import hashlib
import json
from collections import Counter

from support.broker import Listener, strict_json


class Witness(Listener):
    """Keeps little of each message, so that it can watch 100,000 parts."""

    def __init__(self, port):
        self.arrivals = []  # (id, part id, verdict, checksum) in the order heard
        self.verdicts = {}
        self.digests = {}  # of the recipe, by result id
        self.resent = []  # like arrivals
        self.events = {}  # their kinds, by id
        self.replies = {}  # by request id
        self.acknowledged = []  # (id, part id)
        self.gaps = set()
        self.latest = {"online": False}
        names = ("result", "resent", "event", "reply", "status")
        super().__init__(port, topics=[f"speckleqc/line-1/{name}" for name in names])

    def trigger(self, part_id):
        self.send("inspect", part_id=part_id, request_id=part_id)

    def event_counts(self):
        with self._arrived:
            return Counter(self.events.values())

    def alarms(self):
        return {alarm["code"] for alarm in self.latest.get("alarms", [])}

    def heard(self, condition, timeout_s):
        with self._arrived:
            return self._arrived.wait_for(condition, timeout_s)

    def _record(self, client, userdata, message):
        name, body = message.topic.rpartition("/")[2], strict_json(message.payload)
        with self._arrived:
            if name == "result":
                self.arrivals.append(_arrival(body))
                self.verdicts[body["id"]] = body["verdict"]
                self.digests[body["id"]] = body["recipe"]["digest"]
            elif name == "resent":
                self.resent.append(_arrival(body))
            elif name == "event":
                self.events[body["id"]] = body["kind"]
            elif name == "reply":
                self.replies[body["request_id"]] = body
                if body["ok"] and body["id"]:
                    self.acknowledged.append((body["id"], body["request_id"]))
            else:
                self.latest = body
                self.gaps |= {(gap["first_id"], gap["last_id"], gap["cause"]) for gap in body.get("gaps", [])}
            self._arrived.notify_all()


def _arrival(result):
    checksum = hashlib.sha256(json.dumps(result, sort_keys=True).encode()).digest()[:8]
    return result["id"], result["part_id"], result["verdict"], checksum


def broken_promises(witness, defective, allowed_causes=()):
    """`defective` holds the part ids that must not pass; no other part may fail."""
    problems, results, ids_by_part, newest_id = [], {}, {}, 0
    for result_id, part_id, verdict, checksum in witness.arrivals:
        if result_id not in results and result_id < newest_id:
            problems.append(f"result {result_id} came after {newest_id}")
        newest_id = max(newest_id, result_id)
        if results.setdefault(result_id, (part_id, checksum)) != (part_id, checksum):
            problems.append(f"id {result_id} was used twice")
        if verdict == ("PASS" if part_id in defective else "FAIL"):
            problems.append(f"part {part_id} was given {verdict}")
    for result_id, part_id in witness.acknowledged:
        if ids_by_part.setdefault(part_id, result_id) != result_id:
            problems.append(f"part {part_id} has two ids")
        if result_id in results and results[result_id][0] != part_id:
            problems.append(f"id {result_id} was promised to {part_id} and given to another")
    for result_id, part_id, _, checksum in witness.resent:
        if results.get(result_id, (part_id, checksum)) != (part_id, checksum):
            problems.append(f"result {result_id} changed when it was sent again")
    excused = [(first, last) for first, last, cause in witness.gaps if cause in allowed_causes]
    # A restore skips ids that were never used. It is no excuse for one that was promised.
    skipped = [(first, last) for first, last, cause in witness.gaps if cause == "restore"]
    lacking = set(ids_by_part.values()) - results.keys()
    spans = sorted([(0, 0), *((n, n) for n in results.keys() | lacking), *excused, *skipped])
    missing = [(n, n) for n in lacking if not any(first <= n <= last for first, last in excused)]
    covered_id = 0
    for first, last in spans:
        if first > covered_id + 1:
            missing.append((covered_id + 1, first - 1))
        covered_id = max(covered_id, last)
    return problems + [
        f"result {first} is missing" if first == last else f"results {first} to {last} are missing"
        for first, last in sorted(missing)
    ]
