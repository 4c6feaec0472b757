"""Selectors as the API has them, against their meaning spelt out one requirement at a time."""

from hypothesis import given
from hypothesis import strategies as st

from tests.bad_input.mutation import encoded
from tests.bad_input.pipeline import facts_of

keys = st.sampled_from(["app", "tier", "example.com/rack"])
values = st.sampled_from(["", "a", "b", "7", "007", "-7", "1_0", "9" * 19])
labels = st.dictionaries(keys, values)
expressions = st.lists(
    st.fixed_dictionaries(
        {
            "key": keys,
            "operator": st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
            "values": st.lists(values, max_size=3, unique=True),
        }
    ),
    max_size=3,
)
NUMBERS = {"7": 7, "007": 7, "-7": -7}


def holds(expression, found):
    key, listed = expression["key"], expression["values"]
    is_among = key in found and found[key] in listed
    numbers = [NUMBERS.get(text) for text in (found.get(key), *listed)]
    comparable = len(numbers) == 2 and None not in numbers
    return {
        "In": is_among,
        "NotIn": not is_among,
        "Exists": key in found,
        "DoesNotExist": key not in found,
        "Gt": comparable and numbers[0] > numbers[1],
        "Lt": comparable and numbers[0] < numbers[1],
    }[expression["operator"]]


def label_selector(equal, listed):
    spec = {"selector": {"matchLabels": equal, "matchExpressions": listed}}
    [budget] = facts_of("PodDisruptionBudget", encoded({"metadata": {"name": "b"}, "spec": spec}))
    return budget.selector


@given(labels, expressions, labels)
def test_a_label_selector_matches_when_all_of_its_parts_do(equal, listed, found):
    expected = equal.items() <= found.items() and all(holds(each, found) for each in listed)
    assert label_selector(equal, listed).matches(found) == expected


@given(labels, expressions)
def test_order_and_repetition_make_no_other_selector(equal, listed):
    again = [each | {"values": each["values"][::-1]} for each in listed[::-1] * 2]
    assert label_selector(dict(reversed(equal.items())), again) == label_selector(equal, listed)


@given(st.lists(expressions, max_size=3), labels)
def test_a_node_affinity_matches_when_one_term_that_is_not_empty_does(terms, found):
    required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
    volume = {"metadata": {"name": "v"}, "spec": {"nodeAffinity": {"required": required}}}
    [fact] = facts_of("PersistentVolume", encoded(volume))
    expected = any(term and all(holds(each, found) for each in term) for term in terms)
    assert any(term.matches("node", found) for term in fact.node_affinity) == expected
