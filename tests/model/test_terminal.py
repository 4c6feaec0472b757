import pytest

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
