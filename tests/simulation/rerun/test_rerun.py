from dataclasses import replace

import pytest

from controller.kube.resources import NODES, PODS
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Group
from controller.model.money import ASSUMED_PER_GPU
from controller.model.names import DO_NOT_DISRUPT
from controller.observing.annotations.table import ANNOTATIONS
from controller.simulation.kinds import INFRA_TEMPLATES, MACHINE_DEPLOYMENTS
from tests.audit.consolidated import PRICED, PRICES, overpriced, record, wait
from tests.audit.incident import flag
from tests.world import minutes


@pytest.fixture
def simulate(ask):
    def run(*args, store=None):
        result = ask("replay", "--simulate", "-o", "json", *args, store=store)
        assert result.code == 0, result.err
        return result.json

    return run


def check_close(runs):
    recorded, unchanged = runs["recorded"], runs["unchanged"]
    assert recorded["node_hours"] > 0
    assert unchanged["node_hours_by_group"] == pytest.approx(
        recorded["node_hours_by_group"], rel=0.01, abs=0.02
    )
    assert unchanged["pod_wait_seconds"] == pytest.approx(recorded["pod_wait_seconds"], abs=15)
    assert unchanged["evictions"] == recorded["evictions"]


def test_the_day_comes_out_as_recorded_with_the_same_flags(simulate, day):
    runs = simulate(store=day.store)

    check_close(runs)
    # Four pods of the shop wait a minute between them and the report sixteen.
    assert runs["recorded"]["pod_wait_seconds"] == pytest.approx((4 + 16) * 60, abs=5)
    assert runs["recorded"]["evictions"] == 9
    assert runs["changed"] is None
    assert runs["unchanged"]["bill"] == pytest.approx(runs["recorded"]["bill"], rel=0.01)


def test_flags_move_the_figures_the_way_they_should(simulate, day):
    flags = ["--max-node-provision-time=5m", "--scale-down-unneeded-time=1m"]
    runs = simulate("--since=10:25", "--until=12:15", *flags, store=day.store)
    before, after = runs["unchanged"], runs["changed"]

    check_close(runs)
    assert before["longest_wait_seconds"] - after["longest_wait_seconds"] == pytest.approx(
        600, abs=5
    )
    # The fallback node comes ten minutes sooner, and goes nine minutes sooner.
    assert (after["node_hours"] - before["node_hours"]) * 60 == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize("redact", [[], ["--redact"]])
def test_an_export_that_starts_in_mid_incident_simulates(redact, simulate, ask, incident, tmp_path):
    fallback = incident.find(ScaleUpDecided)[1]
    since = f"--since={flag(fallback.time + minutes(0.5))}"
    assert ask("export", since, *redact, "-o", tmp_path / "cut.db").code == 0
    runs = simulate(store=tmp_path / "cut.db")

    check_close(runs)
    assert runs["recorded"]["node_hours"] == simulate(since)["recorded"]["node_hours"]
    assert ("secret" in str(runs)) != bool(redact)


def test_a_redacted_stock_out_and_its_priorities_are_repeated(simulate, ask, tmp_path):
    ask("export", "--redact", "-o", tmp_path / "all.db")
    runs = simulate("--expander=priority", store=tmp_path / "all.db")
    check_close(runs)
    assert runs["changed"] == runs["unchanged"]


def test_recorded_evictions_are_not_fed_back_and_budgets_hold(simulate, tmp_path):
    async def story(world, start):
        nodes = await world.add_group("workers", replicas=3, minimum=2)
        vault = await world.add_group("vault", replicas=1)
        await world.add_workload("web", cpu="500m", on=nodes, start_seconds=5)
        await world.add_workload("ledger", cpu="500m", on=vault)
        await world.add_budget("web", max_unavailable=1)
        await world.add_budget("ledger", max_unavailable=0)
        await start()
        await wait(20)

    store = record(tmp_path / "a.db", story)
    runs = simulate("--scale-down-enabled=false", store=store)

    check_close(runs)
    assert runs["recorded"]["evictions"] == 1
    vault_hours = runs["unchanged"]["node_hours_by_group"]["MachineDeployment/fleet/vault"]
    assert vault_hours == pytest.approx(20 / 60, abs=0.01)
    assert runs["changed"]["evictions"] == 0
    assert runs["changed"]["node_hours"] == pytest.approx(4 * 20 / 60, abs=0.02)


def test_bounds_pauses_pools_and_other_peoples_changes_are_carried(simulate, tmp_path):
    async def story(world, start):
        await world.add_node("control", taints=["control-plane"])
        await world.add_group("fixed", replicas=1, maximum=None, taints=["fixed"])
        await world.add_group("pool", kind="MachinePool", maximum=1, boot_seconds=150)
        await start()
        await world.add_workload("web", replicas=3, cpu="3")
        await wait(4)
        await world.scale_group("fixed", 2)
        await world.pause("pool")
        await world.change_group("pool", maximum=2)
        await wait(2)
        await world.pause("pool", paused=False)
        await wait(4)
        await world.add_group("late", boot_seconds=30)
        await wait(3)

    runs = simulate(store=record(tmp_path / "a.db", story))

    check_close(runs)
    assert [*runs["recorded"]["node_hours_by_group"]] == [
        "",
        "MachineDeployment/fleet/fixed",
        "MachineDeployment/fleet/late",
        "MachinePool/fleet/pool",
    ]


@pytest.mark.parametrize(
    ("options", "shrinks"),
    [
        ({"kind": "MachinePool"}, True),
        ({"kind": "MachinePool", "pool_honours_marks": False}, False),
        ({"kind": "MachinePool", "pool_has_machines": False}, False),
        ({"annotations": {ANNOTATIONS["minimum"].key + "s": "1"}, "minimum": None}, False),
        ({"annotations": {ANNOTATIONS["scale_down_unneeded_time"].key: "a week"}}, False),
    ],
)
def test_a_group_shrinks_only_if_the_recorded_one_could(options, shrinks, simulate, tmp_path):
    async def story(world, start):
        await world.add_group("idle", replicas=1, **options)
        await start()
        await wait(20)

    runs = simulate(store=record(tmp_path / "a.db", story))

    check_close(runs)
    assert (runs["unchanged"]["node_hours"] < 15 / 60) == shrinks


@pytest.mark.parametrize("redact", [[], ["--redact"]])
def test_a_group_grows_only_once_the_topology_leaves_its_size_open(redact, simulate, ask, tmp_path):
    async def story(world, start):
        await world.add_group("workers")
        await world.pin_in_topology("workers", 0)
        await start()
        await world.add_workload("web", cpu="3")
        await wait(5)
        await world.pin_in_topology("workers", None)
        await wait(5)

    ask("export", *redact, "-o", tmp_path / "b.db", store=record(tmp_path / "a.db", story))
    runs = simulate(store=tmp_path / "b.db")

    check_close(runs)
    assert runs["unchanged"]["pod_wait_seconds"] == pytest.approx(6 * 60, abs=15)
    assert any("where the real one could not" in caveat for caveat in runs["not_carried_over"])


def test_nodes_keep_their_age_and_a_job_that_starts_later_ends_later(simulate, tmp_path):
    async def story(world, start):
        await world.add_group("old", replicas=1, taints=["old:NoSchedule"])
        await world.add_group("batch")
        await wait(60)
        await start()
        await world.add_pod("job", cpu="3", run_seconds=300)
        await wait(20)

    store = record(
        tmp_path / "a.db", story, scale_down_unneeded_time="1m", scale_down_delay_after_add="0s"
    )
    runs = simulate("--new-pod-scale-up-delay=8m", store=store)
    aged = simulate("--scale-down-min-node-age=30m", store=store)["changed"]["node_hours_by_group"]
    hours = runs["unchanged"]["node_hours_by_group"]

    check_close(runs)
    assert runs["changed"]["pod_wait_seconds"] == pytest.approx(9 * 60, abs=15)
    assert runs["changed"]["node_hours_by_group"] == pytest.approx(hours, abs=0.01)
    old, batch = "MachineDeployment/fleet/old", "MachineDeployment/fleet/batch"
    assert aged[old] == pytest.approx(hours[old], abs=0.01)
    assert aged[batch] == pytest.approx(19 / 60, abs=0.01)


def test_beside_a_dry_run_the_simulation_scales_by_itself(simulate, tmp_path):
    async def story(world, start):
        await world.add_group("workers")
        await start()
        await world.add_workload("web", cpu="3")
        await wait(3)
        await world.scale_group("workers", 3)
        await wait(3)

    runs = simulate(store=record(tmp_path / "a.db", story, dry_run=True))

    assert runs["recorded"]["pod_wait_seconds"] == pytest.approx(240, abs=5)
    assert runs["unchanged"]["pod_wait_seconds"] == pytest.approx(60, abs=5)
    assert runs["unchanged"]["node_hours"] == pytest.approx(5 / 60, abs=0.01)


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["--dry-run"], 2, "--dry-run cannot be simulated"),
        (["--scan-interval=soon"], 2, "--scan-interval"),
    ],
)
def test_a_flag_that_cannot_be_simulated_is_refused(args, code, message, ask):
    result = ask("replay", "--simulate", *args)
    assert (result.code, result.out) == (code, "")
    assert message in result.err


def test_a_log_that_asks_for_absurdly_many_machines_is_refused(ask, incident, tmp_path):
    last = incident.find(Group)[-1]
    forged = incident.forged(tmp_path / "a.db", {last.seq: replace(last.event, replicas=10**9)})
    result = ask("replay", "--simulate", store=forged)
    assert result.code == 1
    assert "1,000,000,000 replicas" in result.err


def test_a_log_without_groups_is_refused(ask, tmp_path):
    async def story(world, start):
        await start()
        await wait(1)

    result = ask("replay", "--simulate", store=record(tmp_path / "a.db", story))
    assert result.code == 1
    assert "no Cluster with node groups" in result.err


@pytest.mark.parametrize("redact", [[], ["--redact"]])
def test_consolidation_trades_evictions_for_a_lower_bill(redact, simulate, ask, wasteful, tmp_path):
    """The prices are those of the ConfigMap, and only the template says that `new` is spot."""
    assert ask("export", *redact, "-o", tmp_path / "cut.db", store=wasteful.store).code == 0
    runs = simulate("--consolidate", store=tmp_path / "cut.db")
    recorded, unchanged, changed = (runs[name] for name in ("recorded", "unchanged", "changed"))

    new, old = changed["node_hours_by_group"].values()
    unit = recorded["bill"] / 3 / PRICES["old"]
    assert (unit == pytest.approx(1, rel=0.01)) != bool(redact)
    assert unchanged["bill"] == pytest.approx(recorded["bill"], rel=0.01)
    expected = old * PRICES["old"] + new * PRICES["new"]
    assert changed["bill"] == pytest.approx(expected * unit, rel=0.01)
    assert changed["bill"] < recorded["bill"] / 2
    assert (unchanged["evictions"], changed["evictions"]) == (0, 3)
    assert (changed["assumes_prices"], changed["unpriced_node_hours"]) == (False, 0)
    assert any("No Machine of MachineDeployment/" in each for each in runs["not_carried_over"])


def test_protected_nodes_and_pods_stay_for_as_long_as_they_would_have(simulate, tmp_path):
    async def story(world, start):
        nodes = await overpriced(world)
        await world.annotate(NODES, nodes[0], DO_NOT_DISRUPT, "true")
        for pod in await world.pods("web"):
            if (node := pod["spec"]["nodeName"]) != nodes[0]:
                value = "true" if node == nodes[1] else "30m"
                await world.annotate(PODS, pod["metadata"]["name"], DO_NOT_DISRUPT, value)
        await start()
        await wait(60)

    runs = simulate("--consolidate", store=record(tmp_path / "log.db", story, **PRICED))
    assert runs["changed"]["evictions"] == 1
    hours = runs["changed"]["node_hours_by_group"]["MachineDeployment/fleet/old"]
    assert hours == pytest.approx(2.55, abs=0.05)


def test_the_bill_follows_a_change_of_price_and_names_what_it_leaves_out(ask, tmp_path):
    async def story(world, start):
        await world.add_group("a", replicas=1, minimum=1, annotations={price: "2"})
        await world.add_group("b", replicas=1, minimum=1)
        await start()
        await wait(30)
        await world.annotate(MACHINE_DEPLOYMENTS, "a", price, "4")
        await wait(30)

    price = ANNOTATIONS["price"].key
    told = ask("replay", "--simulate", store=record(tmp_path / "log.db", story)).out
    rows = {line[:22].strip(): line[22:].split() for line in told.splitlines()}
    assert [*map(float, rows["Bill"])] == pytest.approx([3, 3], rel=0.01)
    assert rows["unpriced node-hours"] == ["1.00", "1.00"]


@pytest.mark.parametrize("provider_names_them", [False, True])
def test_gpus_through_dra_are_priced_in_the_simulation_too(provider_names_them, simulate, tmp_path):
    async def story(world, start):
        await world.add_device_class(driver)
        await world.add_group("gpu", gpus=2, gpu_driver=driver, declares="driver", maximum=1)
        if provider_names_them:
            capacity = {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "2"}
            await world.patch(INFRA_TEMPLATES, "gpu-1", status={"capacity": capacity})
        await start()
        await world.add_workload("train", cpu="3")
        await wait(60)

    driver = "gpu.nvidia.com"
    runs = simulate(store=record(tmp_path / "log.db", story))

    check_close(runs)
    assert runs["recorded"]["bill"] > 2 * ASSUMED_PER_GPU * 0.9
    assert runs["unchanged"]["bill"] == pytest.approx(runs["recorded"]["bill"], rel=0.01)
