import json

import pytest

from controller.observing.workload.priorities import decode_priorities
from controller.planning.scale_up.expanders import priority_of


def read(text):
    config_map = {"metadata": {"name": "p", "namespace": "n"}, "data": {"priorities": text}}
    return decode_priorities(json.dumps(config_map).encode())


@pytest.mark.parametrize(
    "text",
    [
        "10:\n  - .*\n50:\n  - spot\n  - on\n",
        "10:\r\n  - .* \r\n50:\r\n  - spot\r\n  - on\r\n  -\r\n",
        '"10": .*\n50: [spot]\n50: [on]',
        "---\n10:\n  - .*\t\n50:\t\n  - spot\n  - on\n---\n",
    ],
)
def test_priorities_are_read_highest_first(text):
    assert read(text).tiers == ((50, ("spot", "on")), (10, (".*",)))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "missing or empty"),
        ("- a", "not a map"),
        ("10:\n  -.*spot.*", "under 10, is one text and no list"),
        ("10:\n  -spot\n  -gpu", "under 10, is one text and no list"),
        ("10:\n  - spot\n    - gpu", "under 10, is one text and no list"),
        ("10: [a]\n---\n20: [b]", "several documents"),
        ("high: [a]", "'high' is not a whole number"),
        ("10: [a]\n20:\n  - *gpu*", "line 3 is not YAML"),
        ("10: ['(?!spot)']", "'(?!spot)' is not a regular expression"),
        ("10: [[a]]", "line 1 has a list"),
        pytest.param("[" * 600, "lists or maps in place of text", id="deep"),
        pytest.param(f"1: [{'a,' * 9000}] ]", "too many patterns", id="refused before its end"),
        pytest.param("#" * 70_000, "70000 characters", id="long"),
        pytest.param(f"1: &a [{'a,' * 99}]\n" + "2: *a\n" * 99, "too many patterns", id="aliases"),
        pytest.param(r"1: ['\pL{900}']", "too large a one", id="huge pattern"),
        pytest.param("1: [" + "'.{900}'," * 99 + "]", "patterns are too large", id="huge together"),
    ],
)
def test_a_bad_map_has_no_priorities_and_says_why(text, problem, capfd):
    fact = read(text)

    assert fact.tiers == ()
    assert problem in fact.problem.explain()
    assert capfd.readouterr().err == ""


def test_a_pattern_that_would_backtrack_for_ages_is_matched_like_any_other():
    priorities = read("20: ['(a+)+b', '(.*.*)*!']\n10: ['(a|aa)+$']")
    assert priority_of("MachineDeployment/default/" + "a" * 253, priorities) == 10
