import asyncio
from datetime import timedelta
from random import Random

import pytest

from controller.kube.api import Ref
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.resources import LEASES
from controller.simulation.virtual_time import VirtualClock
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time

REF = Ref(LEASES, "kube-system", "cluster-autoscaler")


class Candidate:
    def __init__(self, server, identity):
        self.api, self.clock = server.client(identity), VirtualClock()
        self.lease = Lease(
            self.api,
            self.clock,
            namespace=REF.namespace,
            name=REF.name,
            identity=identity,
            timing=LeaseTiming(),
        )
        self.stand()

    def stand(self):
        self.term = asyncio.create_task(self._serve())

    async def _serve(self):
        await self.lease.acquire()
        await self.lease.keep()


@pytest.fixture
def server():
    return ApiServer(VirtualClock())


async def leader_and_rival(server):
    leader = Candidate(server, "leader")
    await asyncio.sleep(1)
    rival = Candidate(server, "rival")
    await asyncio.sleep(59.5)
    assert (leader.lease.held, rival.lease.held, rival.lease.holder) == (True, False, "leader")
    return leader, rival


def record(server):
    return server.objects(LEASES)[0]["spec"]


async def test_a_leader_keeps_the_lease_whatever_the_wall_clocks_do(server):
    leader, rival = await leader_and_rival(server)
    leader.clock.jump(timedelta(days=-1))
    rival.clock.jump(timedelta(days=1))
    await asyncio.sleep(600)
    assert (leader.term.done(), rival.lease.held) == (False, False)
    assert 7.9 < leader.lease.seconds_left <= 10
    assert record(server)["leaseTransitions"] == 0


@pytest.mark.parametrize("fault", ["refused", "hanging", "frozen"])
async def test_a_leader_that_cannot_renew_stops_well_before_its_rival_starts(server, fault):
    leader, rival = await leader_and_rival(server)
    if fault == "refused":
        leader.api.disconnect()
    elif fault == "hanging":
        leader.api.latency_seconds = 1e6
    else:
        leader.term.cancel()
    await asyncio.sleep(10)
    assert (leader.lease.held, leader.term.done()) == (False, True)
    await asyncio.sleep(4)
    assert not rival.lease.held
    await asyncio.sleep(5)
    assert rival.lease.held
    assert (record(server)["holderIdentity"], record(server)["leaseTransitions"]) == ("rival", 1)


@pytest.mark.parametrize("fault", ["lost reply", "hanging reply", "errors"])
async def test_a_short_fault_does_not_end_the_term(server, fault):
    leader, _ = await leader_and_rival(server)
    if fault == "lost reply":
        leader.api.lose_reply()
    elif fault == "hanging reply":
        leader.api.after_write(lambda _: asyncio.sleep(1e6))
    else:
        leader.api.refuse(500, times=3)
    await asyncio.sleep(60)
    assert not leader.term.done()


async def test_the_deadline_counts_from_before_a_slow_renewal_was_sent(server):
    lone = Candidate(server, "lone")
    lone.api.after_write(lambda _: asyncio.sleep(4))
    await asyncio.sleep(5)
    assert lone.lease.seconds_left == pytest.approx(5)


@pytest.mark.parametrize("renewing", [False, True])
async def test_a_released_lease_passes_on_at_once(server, renewing):
    leader, rival = await leader_and_rival(server)
    if renewing:
        sent = asyncio.Event()
        leader.api.after_write(lambda _: sent.set() or asyncio.sleep(1))
        await sent.wait()
    await leader.lease.release()
    assert not leader.lease.held
    await asyncio.sleep(2.1)
    assert (leader.lease.held, leader.term.done(), rival.lease.held) == (False, True, True)


async def test_releasing_leaves_the_lease_of_another_alone_and_survives_an_outage(server, caplog):
    leader, rival = await leader_and_rival(server)
    await rival.lease.release()
    leader.api.disconnect()
    await leader.lease.release()
    assert record(server)["holderIdentity"] == "leader"
    assert "was not released" in caplog.text


async def test_a_leader_that_finds_another_name_stops_at_once(server):
    leader, _ = await leader_and_rival(server)
    await server.client("person").patch(REF, {"spec": {"holderIdentity": "someone"}})
    await asyncio.sleep(2.1)
    assert (leader.lease.held, leader.term.done()) == (False, True)


async def test_deleting_the_lease_does_not_make_two_leaders(server):
    leader, rival = await leader_and_rival(server)
    leader.api.disconnect()
    await server.client("person").delete(REF)
    await asyncio.sleep(5)
    assert (leader.lease.held, rival.lease.held) == (True, False)
    await asyncio.sleep(15)
    assert (leader.lease.held, rival.lease.held) == (False, True)


async def test_the_holders_own_duration_is_respected(server):
    metadata = {"namespace": REF.namespace, "name": REF.name}
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 137}
    await server.client("other").create(LEASES, {"metadata": metadata, "spec": spec})
    candidate = Candidate(server, "ours")
    await asyncio.sleep(137)
    assert not candidate.lease.held
    await asyncio.sleep(3)
    assert candidate.lease.held


@pytest.mark.parametrize("seed", range(5))
async def test_there_are_never_two_leaders(server, seed):
    rng, leaders = Random(seed), set()
    candidates = [Candidate(server, name) for name in "abc"]
    for _ in range(3000):
        chosen = rng.choice(candidates)
        if chosen.term.done():
            chosen.stand()
        if rng.random() < 0.05:
            chosen.api.latency_seconds = rng.choice([0.001, 0.001, 0.5, 2, 30])
            rng.choice([chosen.api.heal, chosen.api.heal, chosen.api.disconnect])()
            chosen.api.lose_reply()
        await asyncio.sleep(0.25)
        leading = [candidate for candidate in candidates if candidate.lease.held]
        assert len(leading) <= 1
        leaders.update(leading)
    assert len(leaders) > 1


@pytest.mark.parametrize("seconds", [(10, 10, 2), (15, 2, 2), (15, 10, 0)])
def test_timing_that_would_allow_two_leaders_or_none_is_refused(seconds):
    with pytest.raises(ValueError, match="each longer than the one before"):
        LeaseTiming(*seconds)


async def test_a_renewal_is_one_update_and_keeps_what_others_put_on_the_lease(server):
    leader, _ = await leader_and_rival(server)
    theirs = {"metadata": {"annotations": {"note": "kept"}}, "spec": {"strategy": "Other"}}
    await server.client("person").patch(REF, theirs)
    await asyncio.sleep(2)
    leader.api.requests.clear()
    await asyncio.sleep(20)
    assert leader.api.requests == {("update", "Lease"): 10}
    assert server.objects(LEASES)[0]["metadata"]["annotations"] == {"note": "kept"}
    assert (record(server)["strategy"], leader.lease.held) == ("Other", True)


async def test_a_leader_whose_lease_is_deleted_makes_it_again(server):
    leader, _ = await leader_and_rival(server)
    await server.client("person").delete(REF)
    await asyncio.sleep(2.1)
    assert (record(server)["holderIdentity"], leader.term.done()) == ("leader", False)
