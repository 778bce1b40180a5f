"""What a draft would have done to recent parts, by `replay`'s code."""

import time
from collections import Counter
from typing import Any

from speckleqc.errors import StoreError
from speckleqc.recipe import Recipe
from speckleqc.review.rejudge import CannotJudge, Replay
from speckleqc.store.history import History, Query

RECENT_PARTS = 50
SEARCHED_PARTS = 2000
LONGEST_S = 20


def recent_parts(history: History, name: str, draft: Recipe) -> dict[str, Any]:
    """Judge the newest parts of the recipe called `name` again. Gives a tally, and those that change."""
    replay, tally, parts = Replay(history, draft), Counter[str](), []
    unjudged = Counter[str]()  # by cause
    entries = history.find(Query(recipe=name), SEARCHED_PARTS)
    deadline_s = time.monotonic() + LONGEST_S
    for entry in [each for each in entries if "setup" not in each.reason_codes.split()][:RECENT_PARTS]:
        if time.monotonic() > deadline_s:
            break
        if not (result := history.sound_result(entry.id)):
            continue
        try:
            judged = replay.judge(result)
            change = "unchanged" if judged.verdict == entry.verdict else f"{entry.verdict} → {judged.verdict}"
            why = " ".join(reason.message for reason in judged.reasons[:2])
        except (CannotJudge, StoreError) as error:
            unjudged[str(error)] += 1
            continue
        tally[change] += 1
        if change != "unchanged":
            parts.append({"id": entry.id, "part_id": entry.part_id, "change": change, "why": why})
    return {"tally": dict(tally), "parts": parts, "unjudged": dict(unjudged)}
