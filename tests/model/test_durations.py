from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.model.durations import DurationError, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "formatted"),
    [
        ("0", 0, "0s"),
        ("-0", 0, "0s"),
        (" 600s ", 600, "10m"),
        ("30m1h", 5400, "1h30m"),
        ("+1.5s", 1.5, "1.5s"),
        ("-.5h", -1800, "-30m"),
        ("1.m1ms", 60.001, "1m0.001s"),
        ("250000\N{MICRO SIGN}s", 0.25, "250ms"),
        ("1999ns", 0.000001, "0.001ms"),
    ],
)
def test_go_durations_are_read_and_written(text, seconds, formatted):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(timedelta(seconds=seconds)) == formatted


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("10", "10s or 10m"),
        ("00", "Add a unit"),
        ("7d", "write 168h"),
        ("2562048h", "at most 2562047h"),
        *((text, "like 10m") for text in ("", "1h 30m", "1h30", ".s", "1H", "1e3s", "1h-5m")),
    ],
)
def test_what_go_refuses_is_refused_with_a_remedy(text, remedy):
    with pytest.raises(DurationError, match=remedy):
        parse_duration(text)


@given(st.timedeltas(timedelta(hours=-2_562_047), timedelta(hours=2_562_047)))
def test_a_formatted_duration_reads_back(duration):
    assert parse_duration(format_duration(duration)) == duration


@given(st.text("0123456789+-.hmsnud ") | st.text())
def test_any_text_is_a_duration_or_a_duration_error(text):
    with suppress(DurationError):
        assert isinstance(parse_duration(text), timedelta)
