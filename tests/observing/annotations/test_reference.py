import json
from pathlib import Path

import pytest

from controller.observing.annotations.table import ANNOTATIONS, Category
from controller.observing.workload.nodes import decode_node
from controller.observing.workload.pods import decode_pod
from tests.golden import check_golden
from tests.observing.annotations.reference import reference_page
from tests.observing.documents import CREATED

DECODERS = {Category.POD: decode_pod, Category.NODE: decode_node}


def test_the_reference_page_is_current():
    check_golden(Path(__file__).parents[3] / "docs" / "annotations.md", reference_page())


@pytest.mark.parametrize(
    "name", [name for name, row in ANNOTATIONS.items() if row.category in DECODERS]
)
def test_each_documented_annotation_of_pods_and_nodes_has_an_effect(name):
    row = ANNOTATIONS[name]

    def decode(annotations):
        metadata = {"name": "x", "creationTimestamp": CREATED, "annotations": annotations}
        spec = {"volumes": [{"name": "cache", "emptyDir": {}}]}
        return DECODERS[row.category](json.dumps({"metadata": metadata, "spec": spec}).encode())

    assert decode({row.key: row.example}) != decode({})
