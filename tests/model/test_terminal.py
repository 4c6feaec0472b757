import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.markup import render

from controller.model.terminal import inert


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("web-1 büro 節点", "web-1 büro 節点"),
        ("\x1b]0;title\x07\x1b[2J", r"\x1b]0;title\x07\x1b[2J"),
        ("one\r\ntwo\u2028three", r"one\r\ntwo\u2028three"),
        ("\x9b31m\x7f", r"\x9b31m\x7f"),
        ("a\u202eb\u2066c\u200b", r"a\u202eb\u2066c\u200b"),
        ("\udc80", r"\udc80"),
        ("[bold]", "[bold]"),
    ],
)
def test_what_could_steer_a_terminal_is_spelt_out(text, shown):
    assert inert(text) == shown


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["[bold]", "[/]", "[link=x]", "[", "]", "a", "\x1b"])).map("".join))
def test_rich_finds_no_markup(text):
    rendered = render(inert(text, markup=True))
    assert (rendered.plain, rendered.spans) == (inert(text), [])
