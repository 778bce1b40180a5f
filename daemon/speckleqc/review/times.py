"""Times as people type them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone

from speckleqc.errors import InputError

EXAMPLES = "Write it like 2027-01-04, '2027-01-04 06:30', 2027-01-04T06:30+01:00, 06:30, yesterday or 2h."

_UNITS_S = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600}
_UNITS_S |= {"hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}
_AGE = re.compile(rf"(\d{{1,9}}(?:[.,]\d\d?)?) ?({'|'.join(_UNITS_S)})(?:(?<=[a-z]{{2}})s)?(?: ago)?")
_CLOCK = re.compile(
    r"(?:^|,? |(?<=\d)t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>am|pm)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?$"
)
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse_time(text: str, now: datetime, *, day_end: bool = False) -> float:
    """Unix time. Text with no offset is local; a bare date is that day's start, or its end if asked."""
    words = " ".join(text.lower().split())
    if words == "now":
        return now.timestamp()
    if age := _AGE.fullmatch(words):
        return now.timestamp() - float(age[1].replace(",", ".")) * _UNITS_S[age[2]]
    try:
        if clock := _CLOCK.search(words):
            return _instant(_day(words[: clock.start()] or "today", now.date(), text), clock, text)
        return datetime.combine(_day(words, now.date(), text) + timedelta(day_end), time()).timestamp()
    except InputError:
        raise
    except (ValueError, OverflowError):
        raise InputError(f"Cannot read {text!r} as a time. {EXAMPLES}") from None


def _day(words: str, today: date, text: str) -> date:
    if words in ("today", "yesterday"):
        return today - timedelta(words == "yesterday")
    readings = set()
    for layout in _DATES:
        with suppress(ValueError):
            readings.add(datetime.strptime(re.sub(r"[-/., ]+", " ", words), layout).date())
    if len(readings) > 1:
        raise InputError(f"{text!r} could be {' or '.join(map(str, sorted(readings)))}. Write one of those.")
    if not readings:
        raise ValueError(words)
    return readings.pop()


def _instant(day: date, clock: re.Match[str], text: str) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = datetime.strptime(f"{hour} {clock['half']}", "%I %p").hour
    second, fraction = divmod(float((clock["second"] or "0").replace(",", ".")), 1)
    moment = datetime.combine(day, time(hour, int(clock["minute"]), int(second)))
    if clock["utc"] or clock["sign"]:
        offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
        moment = moment.replace(tzinfo=timezone(-offset if clock["sign"] == "-" else offset))
    elif moment.timestamp() != moment.replace(fold=1).timestamp():
        raise InputError(
            f"The clocks changed around {text!r}, so it came twice or never. Add its offset, such as +01:00."
        )
    return round(moment.timestamp() + fraction, 6)
