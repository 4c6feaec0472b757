"""Namespaces."""

from controller.model.facts.pods import Namespace
from controller.observing.wire import LabelledMeta, RawJson, Wire, interned, read


class _Namespace(Wire, frozen=True):
    metadata: LabelledMeta


def decode_namespace(raw: RawJson) -> Namespace:
    metadata = read(raw, _Namespace).metadata
    return Namespace(metadata.name, interned(metadata.labels))
