from datetime import datetime

import pytest

from controller.audit.times import Calendar


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


OLD = Calendar(now=utc("06-01 12:00"), first=utc("03-01 20:00"), last=utc("03-02 09:00"))


@pytest.mark.parametrize(
    ("text", "time", "lacked"),
    [
        ("2h", "06-01 10:00", ""),
        ("1d1h30m", "05-31 10:30", ""),
        ("now", "06-01 12:00", ""),
        ("2026-03-01", "03-01 00:00", "zone"),
        ("2026-03-01 14:30", "03-01 14:30", "zone"),
        ("2026-03-01T14:30:05", "03-01 14:30:05", "zone"),
        ("2026-03-01T14:30:00Z", "03-01 14:30", ""),
        ("2026-03-01 14:30:00 UTC", "03-01 14:30", ""),
        ("2026-03-01 14:30 +02:00", "03-01 12:30", ""),
        ("8:15", "03-02 08:15", "date or zone"),
        ("08:15+01:00", "03-02 07:15", "date"),
        ("22:00", "03-01 22:00", "date or zone"),
        ("10:00", "03-02 10:00", "date or zone"),
    ],
)
def test_a_time_is_read_in_each_form(text, time, lacked):
    reading = OLD.read(text)
    assert (reading.time, reading.lacked) == (utc(time), lacked)


def test_a_time_of_day_on_a_quiet_live_log_is_today():
    live = Calendar(now=utc("06-01 12:00"), first=utc("03-01 20:00"), last=utc("06-01 09:00"))
    assert live.read("11:00").time == utc("06-01 11:00")


def test_a_window_of_times_of_day_starts_before_it_ends():
    assert OLD.read("18:00", before=utc("03-02 06:00")).time == utc("03-01 18:00")
    assert OLD.read("21:00", before=utc("03-01 23:00")).time == utc("03-01 21:00")


def test_an_end_includes_all_of_its_day_or_second():
    assert OLD.read("2026-03-01", as_end=True).time == utc("03-01 23:59:59.999999")
    assert OLD.read("08:15:07", as_end=True).time == utc("03-02 08:15:07.999999")


@pytest.mark.parametrize("text", ["", "-", "5", "soon", "25:00", "2026-13-01", "9999999999d"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError):
        OLD.read(text)
