from datetime import datetime

import pytest

from controller.audit.times import TimeParser, UnclearTime


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


OLD = TimeParser(now=utc("06-01 12:00"), first=utc("03-01 20:00"), last=utc("03-02 09:00"))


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
        ("2026-03-01 UTC", "03-01 00:00", ""),
        ("2026-03-01 -08:00", "03-01 08:00", ""),
        ("2026-03-01 9:30", "03-01 09:30", "zone"),
        ("2026-03-01 09:30:00 +0000 UTC", "03-01 09:30", ""),
        ("2026-03-01 09:30:00.25 -0800 PST", "03-01 17:30:00.25", ""),
        ("2026-03-01T09:30:00.123456789-08:00", "03-01 17:30:00.123456", ""),
        ("20260301T093000+01", "03-01 08:30", ""),
        ("2026-03-01 14:30 UTC+2", "03-01 12:30", ""),
        ("2026-07-01 14:30 Europe/Berlin", "07-01 12:30", ""),
        ("2026/03/01 2:30pm", "03-01 14:30", "zone"),
        ("Sun Mar  1 14:30:05 UTC 2026", "03-01 14:30:05", ""),
        ("Sun, 01 Mar 2026 14:30:05 +0100", "03-01 13:30:05", ""),
        ("8:15 am utc", "03-02 08:15", "date"),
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
    live = TimeParser(now=utc("06-01 12:00"), first=utc("03-01 20:00"), last=utc("06-01 09:00"))
    assert live.read("11:00").time == utc("06-01 11:00")


def test_a_window_of_times_of_day_starts_before_it_ends():
    assert OLD.read("18:00", before=utc("03-02 06:00")).time == utc("03-01 18:00")
    assert OLD.read("21:00", before=utc("03-01 23:00")).time == utc("03-01 21:00")


def test_an_end_includes_all_of_its_day_or_second():
    assert OLD.read("2026-03-01", as_end=True).time == utc("03-01 23:59:59.999999")
    assert OLD.read("2026-03-01 UTC", as_end=True).time == utc("03-01 23:59:59.999999")
    assert OLD.read("2026-03-01 -08:00", as_end=True).time == utc("03-02 07:59:59.999999")
    short_day = OLD.read("2026-03-29 Europe/Berlin", as_end=True)
    assert short_day.time == utc("03-29 21:59:59.999999")
    assert OLD.read("08:15:07", as_end=True).time == utc("03-02 08:15:07.999999")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-",
        "5",
        "soon",
        "25:00",
        "2026-13-01",
        "2026-03",
        "1 March",
        "Monday 10:00",
        "UTC",
        "10:00+99",
        "9999999999d",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError):
        OLD.read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("01/03/2026", "either way round"), ("14:30 CST", "CST"), ("14:30 Europe/Ulm", "Europe/Ulm")],
)
def test_a_time_with_several_meanings_is_not_guessed(text, cause):
    with pytest.raises(UnclearTime, match=cause):
        OLD.read(text)
