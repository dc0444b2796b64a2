from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from idledger.api.times import parse_time, parse_when
from tests.support import refused

MIDNIGHT = datetime(2026, 10, 25, tzinfo=UTC)
MORNING = datetime(2026, 10, 25, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["2026-10-25", " 2026/10/25 ", "25.10.2026", "10/25/2026", "25 Oct 2026", "october 25, 2026"],
)
def test_a_date_alone_is_its_start_in_utc(text):
    assert parse_time(text) == MIDNIGHT


@pytest.mark.parametrize(
    "text",
    [
        "2026-10-25T09:30",
        "2026-10-25 9:30:00",
        "2026-10-25T09:30:00.000Z",
        "2026-10-25 11:30:00+02",
        "2026-10-25T04:00-05:30",
        "25 Oct 2026, 09:30:00 UTC",
    ],
)
def test_a_time_is_utc_unless_it_has_an_offset(text):
    assert parse_time(text) == MORNING


def test_a_date_with_two_readings_is_refused_with_both():
    with refused("invalid", "ambiguous: write 2026-01-02 or 2026-02-01"):
        parse_time("01/02/2026")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "tuesday",
        "1/2/26",
        "2026-02-30",
        "2026-10-25 25:00",
        "2026-10-25 09:30 EST",
        "2026-10-25 9:30 PM",
        "2026-10-25T09:30:00 02:00",  # A plus sign that a URL has turned into a space.
        "2026-10-25+02:00",
        "0001-01-01T00:00+05:00",
        "9" * 5000,
    ],
)
def test_anything_else_is_refused_and_not_guessed(text):
    with refused("invalid", "is not a time"):
        parse_when(text)


def test_positions_dates_and_datetimes():
    assert parse_when("42") == parse_when(42) == 42
    assert parse_when(date(2026, 10, 25)) == MIDNIGHT
    assert parse_when(MORNING.replace(tzinfo=None)) == MORNING
    assert parse_when(MORNING.astimezone(timezone(timedelta(hours=-7)))) == MORNING
    for bad in (-1, True, 1.5):
        with refused("invalid"):
            parse_when(bad)
