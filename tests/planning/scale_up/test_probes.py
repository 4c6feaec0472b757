from datetime import timedelta

from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.pods import Pod
from tests.planning.disruption.sketch import Sketch


def test_a_probe_that_is_due_while_a_purchase_waits_for_a_write_waits_too():
    sketch = Sketch(scale_down_enabled=False)
    sketch.add_group("a", 1)
    sketch.add_pods("filler", "a0", cpu=2000)

    def add_unschedulable(name, cpu):
        sketch.add_pods(name, "", cpu=cpu)
        sketch.change(Pod, f"ns/{name}-0", unschedulable="no")

    add_unschedulable("fits", 100)
    sketch.settle()
    sketch.now += timedelta(minutes=22)
    for name in ("first", "second"):
        add_unschedulable(name, 3500)
        sketch.plan()
    assert len(sketch.decided(ScaleUpDecided)) == 1
