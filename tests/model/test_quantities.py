from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.model.quantities import QuantityError, amount, format_amount, parse_quantity


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3 ", 3),
        ("+.5", Fraction(1, 2)),
        ("5.", 5),
        ("-100m", Fraction(-1, 10)),
        ("7n", Fraction(7, 10**9)),
        ("1.5Gi", 3 * 2**29),
        ("2k", 2000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("12e-1", Fraction(6, 5)),
        ("1Ei", 2**60),
    ],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("16GB", "16G (powers of 1000) or 16Gi"),
        ("16gib", "16G (powers of 1000) or 16Gi"),
        ("1K", "1k (powers of 1000) or 1Ki"),
        ("16 Gi", "16Gi, without a space"),
        ("4 cores", "no suffix, or one of"),
        ("", "like 4, 500m or 16Gi"),
        ("\N{ARABIC-INDIC DIGIT THREE}", "like 4"),
        ("1e999999999", "exponent from -100 to 100"),
        ("9" * 500, "at most 100 characters"),
    ],
)
def test_a_mistake_gets_its_remedy(text, remedy):
    with pytest.raises(QuantityError) as error:
        parse_quantity(text)
    assert remedy in str(error.value)


@pytest.mark.parametrize(
    ("resource", "text", "expected", "formatted"),
    [
        ("cpu", "1.5", 1500, "1500m"),
        ("cpu", "2000m", 2000, "2"),
        ("cpu", "1u", 1, "1m"),
        ("memory", "1500m", 2, "2"),
        ("memory", "1024Mi", 2**30, "1Gi"),
        ("ephemeral-storage", "16G", 16 * 10**9, "16G"),
        ("pods", "1k", 1000, "1000"),
    ],
)
def test_amounts_round_up(resource, text, expected, formatted):
    assert amount(resource, text) == expected
    assert format_amount(resource, expected) == formatted


@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(-9999, 10**12), st.integers(0, 40))
def test_a_formatted_amount_reads_back(resource, number, shift):
    assert amount(resource, format_amount(resource, number << shift)) == number << shift


@given(st.text("0123456789+-.eEiKMGmk ") | st.text())
def test_any_text_is_a_quantity_or_a_quantity_error(text):
    with suppress(QuantityError):
        assert isinstance(parse_quantity(text), Fraction)
