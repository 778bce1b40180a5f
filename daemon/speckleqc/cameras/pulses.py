"""Accounts for every pulse on a trigger line, once: with its frame, or as lost."""

from collections import Counter, deque

from speckleqc.cameras.base import Edge
from speckleqc.images import Image

MAX_LOST = 10_000  # a larger jump in frame ids is a fault of the camera, not that many parts
TIMESTAMP_DOUBT_S = 0.2  # a rolling shutter leaves open which row a timestamp belongs to
FRAMES_BEFORE_STALLED = 2  # a single one can go uncounted as the counter starts over


class PulseLedger:
    """Two witnesses tell of a lost frame.

    A gap in frame ids is exact, but shows only when the next frame comes. The camera's pulse counter also
    reveals the last frame of a run, and pulses that the sensor ignored.
    """

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._frames_since_count = 0
        self._counter: int | None = None
        self._waiting: deque[float] = deque()  # when each unanswered pulse was first seen on the counter
        self._uncounted = 0  # pulses answered before the counter was read again
        self._written_off: list[float] = []  # pulses given up since the last frame
        self._next_id: int | None = None

    @property
    def counter_stalled(self) -> bool:
        """Whether frames come while the counter does not count."""
        return self._frames_since_count >= FRAMES_BEFORE_STALLED

    def read_counter(self, value: int, period: int, now_s: float) -> None:
        """Take the counter's value. It starts over at 0 when it reaches `period`."""
        if self._counter is not None:
            new = (value - self._counter) % period
            if new > MAX_LOST:  # it was reset
                new = value
            self._frames_since_count = 0 if new else self._frames_since_count + self._uncounted
            self._waiting.extend([now_s] * min(new - self._uncounted, MAX_LOST))
        self._counter, self._uncounted = value, 0

    def write_off(self, before_s: float) -> list[Edge]:
        """Give up on the pulses that were seen before this time."""
        lost = []
        while self._waiting and self._waiting[0] < before_s:
            self._written_off.append(self._waiting.popleft())
            lost.append(Edge(self._written_off[-1], None))
            self._counts["lost"] += 1
        return lost

    def frame(self, frame_id: int | None, time_s: float, image: Image | None) -> list[Edge]:
        """The pulses that a frame answers: the lost ones before it, then its own."""
        numbered = frame_id is not None
        frame_id = frame_id if numbered else self._next_id
        gap = 0 if frame_id is None or self._next_id is None else frame_id - self._next_id
        self._next_id = None if frame_id is None else frame_id + 1
        if not 0 <= gap <= MAX_LOST:
            gap, image = 0, None
        if self._written_off and time_s - TIMESTAMP_DOUBT_S <= self._written_off[-1]:
            self._counts["late"] += 1  # its pulse has had its answer
            del self._written_off[: gap + 1]
            return []
        edges = self.write_off(time_s - TIMESTAMP_DOUBT_S)
        for _ in range(gap - len(self._written_off)):
            edges.append(self._answer(time_s, None))
            self._counts["lost"] += 1
        if numbered:  # or the gap that they left shows only at the next frame
            self._written_off.clear()
        return [*edges, self._answer(time_s, image)]

    def _answer(self, time_s: float, image: Image | None) -> Edge:
        if self._waiting:
            self._waiting.popleft()
        else:
            self._uncounted += 1
        return Edge(time_s, image)
