from datetime import datetime

import pytest

from controller.model.windows import Window

at = datetime.fromisoformat


@pytest.mark.parametrize(
    ("text", "time", "end"),
    [
        ("0 22 * * 1-5 8h", "2030-01-05T05:59Z", "2030-01-05T06:00Z"),
        ("0 22 * * 1-5 8h", "2030-01-05T06:00Z", None),
        ("0 22 * * 1-5 8h", "2030-01-05T22:00Z", None),
        ("0 22 * * * 1h Europe/Berlin", "2030-01-01T21:00Z", "2030-01-01T22:00Z"),
        ("0 22 * * * 1h Europe/Berlin", "2030-07-01T20:00Z", "2030-07-01T21:00Z"),
        # Spring skips 02:30, and autumn has it twice.
        ("30 2 * * * 15m Europe/Berlin", "2030-03-31T01:05Z", "2030-03-31T01:15Z"),
        ("30 2 * * * 15m Europe/Berlin", "2030-10-27T00:35Z", "2030-10-27T00:45Z"),
        ("30 2 * * * 15m Europe/Berlin", "2030-10-27T01:35Z", None),
    ],
)
def test_a_window_is_open_for_its_length_from_each_start(text, time, end):
    assert Window.parse(text).end(at(time)) == (end and at(end))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0 22 * * *", "five cron fields"),
        ("0 25 * * * 1h", "bad hour"),
        ("0 22 * * * 8", "not a duration"),
        ("0 22 * * * 1m", "Use 15m"),
        ("0 22 * * * 1h Berlin", "'Berlin' is no time zone"),
        ("0 22 * * * 1h Europe", "'Europe' is no time zone"),
        ("0 22 * * * 1h ../x", "is no time zone"),
        ("0 0 30 2 * 1h", "day"),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(ValueError, match=said):
        Window.parse(text)
