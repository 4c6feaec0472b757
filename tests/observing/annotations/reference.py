"""Renders docs/annotations.md from the table."""

from controller.observing.annotations.table import ANNOTATIONS, Category

_INTRODUCTION = """\
# Annotations

<!-- Generated from controller/observing/annotations/table.py. -->

Capstan reads Cluster Autoscaler's annotations and adds a few. A *group* is a MachineDeployment, a
MachinePool, or a MachineSet without a MachineDeployment. Its annotations go in its own
`metadata.annotations`, not in its Machine template.

```sh
kubectl annotate machinedeployment workers \\
  cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size=1 \\
  cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size=10
```

On a group, spaces around values and list entries are ignored, and so is the case of words such as
`true` and `NoSchedule`. `capstan check` names each mistake, with its remedy. Until it is corrected:

| Mistake | Effect |
|---|---|
| An entry of a list, such as a taint | That entry is left out, and the others hold. |
| An unusable size | That group is not scaled. |
| A misspelt minimum size, or a bad scale-down option | That group keeps its idle nodes. |
| `safe-to-evict` or `scale-down-disabled` as a label, or with an unknown value | The node stays. |
| Any other | That annotation alone is ignored. |

If `CAPI_GROUP` is set, it replaces the prefix `cluster.x-k8s.io/`; longer prefixes stay.
"""

_SECTIONS = (
    ("Size and price of a group", (Category.SIZE,), ""),
    (
        "What a group's nodes offer",
        (Category.CAPACITY, Category.NODES),
        "These describe nodes and do not configure them. A group needs them to grow from zero, "
        "unless its\ninfrastructure template has `status.capacity`, which they override resource "
        "by resource.\n\nOf the Machine template's labels, only those that Cluster API copies to "
        "Nodes by default count: the\nprefix `node-role.kubernetes.io`, and "
        "`node-restriction.kubernetes.io` and `node.cluster.x-k8s.io`\nwith their subdomains. "
        "Declare any other in `labels`.",
    ),
    ("Options of a group", (Category.OPTIONS,), ""),
    ("Pods", (Category.POD,), ""),
    ("Nodes", (Category.NODE,), ""),
    ("Machines", (Category.MACHINE,), ""),
    (
        "Written by Capstan",
        (Category.TRACES,),
        "These exist while a Machine is being removed. Do not set or edit them.",
    ),
)


def reference_page() -> str:
    blocks = [_INTRODUCTION.rstrip()]
    for title, categories, note in _SECTIONS:
        rows = [
            f"| `{row.key}` | {row.example and f'`{row.example}`'} | {row.meaning} |"
            for row in ANNOTATIONS.values()
            if row.category in categories
        ]
        lines = ["| Annotation | Example | Meaning |", "|---|---|---|", *rows]
        blocks += filter(None, (f"## {title}", note, "\n".join(lines)))
    return "\n\n".join(blocks) + "\n"
