"""The priority expander's ConfigMap to its fact."""

import re

import yaml
from msgspec import field

from controller.model.facts.groups import Priorities
from controller.model.patterns import MOST_PATTERNS, compiled
from controller.model.reasons.discovery import MalformedPriorities
from controller.observing.messages import truncate
from controller.observing.wire import ObjectMeta, RawJson, Wire, read

# The YAML parser runs on the event loop, and aliases can repeat a list at no cost in length.
_MAX_LENGTH = 64 * 1024
_MAX_DEPTH = 3
_MAX_VALUES = 3 * MOST_PATTERNS + 1  # Each pattern may have a priority and a list of its own.
_MAX_INSTRUCTIONS = 200_000
_FORMAT = 'Map each whole number to a list of quoted patterns, like 10: [".*-spot-.*"].'


class _ConfigMap(Wire, frozen=True):
    metadata: ObjectMeta
    data: dict[str, str] = field(default_factory=dict)


class _Invalid(Exception):
    def __init__(self, problem: str, advice: str = _FORMAT) -> None:
        self.reason = MalformedPriorities(truncate(problem), advice)


def decode_priorities(raw: RawJson) -> Priorities:
    source = read(raw, _ConfigMap)
    try:
        tiers = _tiers(_parse(source.data.get("priorities", "")))
    except _Invalid as invalid:
        return Priorities(source.metadata.key, problem=invalid.reason)
    ranked = ((priority, tuple(tiers[priority])) for priority in sorted(tiers, reverse=True))
    return Priorities(source.metadata.key, tuple(ranked))


def _parse(text: str) -> yaml.MappingNode:
    """Nodes, not values: a pattern such as `on` stays text, and a repeated key is not lost."""
    if len(text) > _MAX_LENGTH:
        raise _Invalid(f"it has {len(text)} characters", f"Use at most {_MAX_LENGTH}.")
    text = "\n".join(map(str.rstrip, text.splitlines()))  # PyYAML refuses a trailing tab.
    try:
        _check_extent(text)
        documents = [each for each in yaml.compose_all(text, yaml.BaseLoader) if each.value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _Invalid(f"line {line} is not YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise _Invalid("it is not YAML") from None
    if not documents:
        raise _Invalid("its key 'priorities' is missing or empty")
    root, *others = documents
    if others:
        raise _Invalid("it has several documents", "Remove the line --- between them.")
    if not isinstance(root, yaml.MappingNode):
        raise _Invalid("it is not a map")
    return root


def _check_extent(text: str) -> None:
    """Stops early, because the parser takes seconds over deep nesting or a great many values."""
    depth = values = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if depth > _MAX_DEPTH:
            raise _Invalid("it has lists or maps in place of text")
        if values > _MAX_VALUES:
            raise _Invalid("it has too many patterns", f"Use at most {MOST_PATTERNS}.")


def _tiers(root: yaml.MappingNode) -> dict[int, list[str]]:
    tiers: dict[int, list[str]] = {}
    total = instructions = 0
    for key, listed in root.value:
        priority = _text(key)
        if not re.fullmatch(r"[+-]?[0-9]{1,18}", priority):
            raise _Invalid(f"priority {priority!r} is not a whole number")
        nodes = listed.value if isinstance(listed, yaml.SequenceNode) else [listed]
        total += len(nodes)
        if total > MOST_PATTERNS:
            raise _Invalid("it has too many patterns", f"Use at most {MOST_PATTERNS}.")
        # An entry left blank would be the empty pattern, which matches every group.
        patterns = [pattern for node in nodes if (pattern := _text(node))]
        for pattern in patterns:
            # YAML takes such lines for text. No group has a space in its id, or starts with a dash.
            if re.search(r"\s-", pattern) or (pattern[0] == "-" and nodes[0] is listed):
                raise _Invalid(
                    f"{pattern!r}, under {priority}, is one text and no list",
                    "Put a space after each dash, and indent the entries alike.",
                )
            if (instructions := instructions + _size(pattern)) > _MAX_INSTRUCTIONS:
                raise _Invalid(
                    "its patterns are too large", "Write .* in place of counted repeats."
                )
        tiers.setdefault(int(priority), []).extend(patterns)
    return tiers


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _Invalid(f"line {node.start_mark.line + 1} has a list or a map in place of text")
    return str(node.value).strip()


def _size(pattern: str) -> int:
    if (program := compiled(pattern)) is None:
        raise _Invalid(
            f"pattern {pattern!r} is not a regular expression, or too large a one",
            "Use RE2 syntax: .* for any text, and no lookaround or backreference.",
        )
    return int(program.programsize)
