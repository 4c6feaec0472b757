"""Renders docs/annotations.md from the table."""

from controller.observing.annotations.table import ANNOTATIONS, Category

_INTRODUCTION = """\
# Annotations

<!-- Generated from controller/observing/annotations/table.py. -->

To let Capstan scale a node group, give the group a minimum and a maximum size. A node group is a
MachineDeployment, a MachinePool, or a MachineSet without a MachineDeployment. Annotate that object
itself, and not its Machine template:

```sh
kubectl annotate machinedeployment workers \\
  cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size=1 \\
  cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size=10
```

Capstan reads Cluster Autoscaler's annotations and adds a few. On a group, it ignores spaces around
values and list entries, and the case of words such as `true` and `NoSchedule`. If you set
`CAPI_GROUP`, it replaces the prefix `cluster.x-k8s.io/`; longer prefixes stay as they are.

Run `capstan check` to find mistakes:

```console
$ capstan check
…
  MachineDeployment/default/workers: annotation \
cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size has the unusable value 'ten'
    Write a whole number from 0 to 2147483647, like 3.
…
```

| Mistake | Until you correct it, Capstan |
|---|---|
| A bad entry in a list, such as a taint | Ignores that entry and uses the others. |
| An unusable size | Does not scale that group. |
| A misspelt minimum size, or a bad scale-down option | Keeps that group's idle nodes. |
| `safe-to-evict` or `scale-down-disabled` as a label, or with an unknown value | Keeps the node. |
| Any other | Ignores only that annotation. |
"""

_SECTIONS = (
    ("Size and price of a group", (Category.SIZE,), ""),
    (
        "What a group's nodes offer",
        (Category.CAPACITY, Category.NODES),
        "These tell Capstan what a group's nodes will be like; they do not configure the nodes. "
        "A group needs\nthem to grow from zero, unless its infrastructure template has "
        "`status.capacity`. Where both name a\nresource, the annotation wins.\n\n"
        "From the Machine template, Capstan takes only the labels that Cluster API copies to "
        "Nodes by default:\nthe prefix `node-role.kubernetes.io`, and "
        "`node-restriction.kubernetes.io` and `node.cluster.x-k8s.io`\nwith their subdomains. "
        "Declare any other label in the `labels` annotation.",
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
