"""Refusals that Mosquitto cannot be made to give, from a scripted connection."""

from collections import deque
from itertools import cycle

from hypothesis import given
from hypothesis import strategies as st

from speckleqc.health import Health
from speckleqc.publish import feed
from speckleqc.publish.connection import TOO_LARGE, WINDOW

COUNT = 45


class Script:
    """Both the outbox and the connection."""

    def __init__(self):
        self.unanswered = deque()
        self.released_id = 0
        self.taken, self.gaps = [], []

    room = property(lambda self: WINDOW - len(self.unanswered))

    def after(self, result_id, limit):
        return [(n, b"%d" % n) for n in range(max(result_id, self.released_id) + 1, COUNT + 1)][:limit]

    def acknowledge(self, result_id):
        self.released_id = result_id

    def give_up(self, result_id):
        self.gaps.append(result_id)
        self.released_id = result_id

    def fits(self, topic, payload):
        return True

    def publish(self, topic, payload, answered):
        self.unanswered.append((int(payload), answered))

    def run(self, refusal_of):
        results = feed.Feed(self, Health(), "result")
        for _ in range(20_000):
            results._retry_s = 0
            if results.send(self, COUNT):
                continue
            if not self.unanswered:
                return self
            result_id, answered = self.unanswered.popleft()
            if not (refusal := refusal_of(result_id)):
                self.taken.append(result_id)
            answered(refusal)
        raise AssertionError("The feed is blocked")


@given(st.lists(st.sampled_from([None, None, "Not authorized", "Quota exceeded", TOO_LARGE]), max_size=30))
def test_whatever_is_refused_each_result_is_taken_once_or_reported(pattern):
    answers = cycle([*pattern, None])
    script = Script().run(lambda result_id: next(answers))
    assert sorted(script.taken + script.gaps) == list(range(1, COUNT + 1))
    assert script.released_id == COUNT


@given(st.lists(st.sampled_from([None, "Not authorized", "Quota exceeded"]), max_size=feed.TRIES_ALONE))
def test_refusals_that_pass_lose_nothing_even_if_later_results_were_taken_meanwhile(refusals):
    answers = iter(refusals)
    script = Script().run(lambda result_id: next(answers, None))
    assert sorted(script.taken) == list(range(1, COUNT + 1)) and script.gaps == []


def test_results_that_are_always_refused_do_not_block_the_rest():
    answers = iter(["Not authorized"] * WINDOW)  # the whole first window, so that they stand at the head
    script = Script().run(lambda n: next(answers, "Unspecified error" if n <= 5 else None))
    assert script.gaps == [1, 2, 3, 4, 5] and script.taken == list(range(6, COUNT + 1))
