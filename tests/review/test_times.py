import time
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckleqc.errors import InputError
from speckleqc.records import time_text, unix_s
from speckleqc.review.times import parse_time

NOW = datetime(2027, 1, 20, 12)


@pytest.fixture(autouse=True, scope="module")
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("utc", "spellings"),
    [
        ("2027-01-20T09:30Z", ["90m", "1,5h", "1.5 Hours ago", "10:30", "Today 10:30", "9:30z", "10:30 AM"]),
        (
            "2027-01-18T23:00Z",
            ["yesterday", "2027-01-19", "2027/1/19", "19.01.2027", "1/19/2027", "Jan 19, 2027"],
        ),
        ("2027-07-04T13:00Z", ["2027-07-04 15:00", "4 July 2027, 3:00pm", "2027-07-04T13:00:00.000Z"]),
        ("2027-07-04T13:00Z", ["2027-07-04T08:00-05:00", "2027-07-04 18:30 +0530", "2027-07-04 14:00 UTC+1"]),
        ("2027-10-31T01:30Z", ["2027-10-31 02:30+01:00"]),
    ],
)
def test_spellings_of_one_moment(utc, spellings):
    assert {text: parse_time(text, NOW) for text in spellings} == dict.fromkeys(spellings, unix_s(utc))


def test_until_a_date_takes_in_that_day():
    assert parse_time("2027-03-28", NOW, day_end=True) - parse_time("2027-03-28", NOW) == 23 * 3600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "2027-01-02 or 2027-02-01"),
        ("2027-10-31 02:30", "twice or never"),
        ("2027-03-28 02:30", "twice or never"),
        *(
            (text, "Cannot read")
            for text in ["", "5", "5ms", "2027-01", "1/2/27", "25:00", "6:00 IST", "13:00pm"]
        ),
    ],
)
def test_unclear_times_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text, NOW)


@given(st.integers(0, 4 * 10**12))
def test_a_result_s_time_reads_back_exactly(milliseconds):
    text = time_text(milliseconds / 1000)
    assert parse_time(text, NOW) == unix_s(text)


@given(st.from_regex(r"\d{4}-\d\d?-\d\d?([ T]\d\d:\d\d([-+]\d\d)?)?", fullmatch=True) | st.text())
def test_any_text_is_a_time_or_an_input_error(text):
    with suppress(InputError):
        assert isinstance(parse_time(text, NOW, day_end=True), float)
