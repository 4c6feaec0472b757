"""Watches one kind, decodes its objects into a queue, and knows whether they are current."""

import asyncio
import math
import random
from collections.abc import Sequence
from contextlib import aclosing

import msgspec

from controller.kube import reflector
from controller.kube.api import Api, ApiError, Forbidden, NotFound, Query, Refused, Resource, Silent
from controller.model.backoff import exponential_backoff
from controller.model.codec import encode
from controller.model.event import Fact
from controller.model.facts.groups import InfraKind, Unreadable, Unwatched
from controller.model.facts.pods import Pod
from controller.model.facts.watches import WatchPosition
from controller.observing.change_queue import ChangeQueue, Facts, SingleObjectQueue
from controller.observing.discovery import NotServed
from controller.observing.malformed import Malformed
from controller.observing.messages import stable_message, truncate
from controller.observing.partial import decode_partially, name_and_node
from controller.observing.resumption import Resumption
from controller.observing.view_diff import ViewDiff
from controller.observing.watch_specs import Dependency, WatchSpec
from controller.state.view import View

LISTING = "it is being listed"
BACKLOG = "changes arrive faster than they are logged"

# Limits on the queue. A list waits for room. A watch cannot: it would fall behind by an unknown
# time. So it has far more room, and when that runs out it is dropped for a new list.
LIST_AHEAD = 5_000
WATCH_AHEAD = 25_000

RESTING_WATCH_SECONDS = 300
MOST_QUICKLY_LISTED = 1000
"""A scale-up may have to wait for such a list."""
_OBJECTS_PER_TURN = 200
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 15
_MAX_OPTIONAL_RETRY_SECONDS = 120
_TEMPLATE_PATIENCE_SECONDS = 10
# An API server that has just started refuses everyone until it has loaded its roles.
_FAILURES_TO_GIVE_UP = 5


class Informer:
    def __init__(
        self,
        api: Api,
        spec: WatchSpec,
        rng: random.Random,
        changed: asyncio.Event,
        build: str = "",
        logged: WatchPosition | None = None,
    ) -> None:
        self.spec = spec
        self._resumption = Resumption(api, spec.name, build and f"{build} {spec.options}", logged)
        key_spaces, preferred = (*spec.key_spaces, spec.unreadable), spec.preferred_namespace
        self.queue = (
            SingleObjectQueue(key_spaces, preferred)
            if preferred
            else ChangeQueue(key_spaces, spec.namespace)
        )
        self.has_demand = False
        self._namespace = spec.namespace
        self.resource: Resource | None = None
        self.problem: str | None = LISTING
        """Why its facts may be out of date."""
        self.rests = False
        """Its watch is too long for a dead connection to show, so only a list makes it current."""
        self._may_rest = spec.kind != "Pod"
        self._position = reflector.Position()
        self._api = api
        self._rng = rng
        self._changed = changed
        self._room = asyncio.Event()
        self._report_kind: type[Fact] = (
            InfraKind if spec.dependency is Dependency.TEMPLATES else Unwatched
        )
        self._report: Fact | None = None
        """The fact that tells the planner whether this kind is being read."""
        self._report_due = False
        self._has_listed = False
        self.given_up = False
        self._failures = 0
        self._objects = 0
        self._objects_listed = math.inf
        self._encoded: Facts = ()

    @property
    def drained(self) -> bool:
        return self.queue.empty and not self._report_due

    @property
    def is_small(self) -> bool:
        return self._objects_listed <= MOST_QUICKLY_LISTED

    def owns(self, kind: type[Fact], key: str) -> bool:
        reports = self.spec.dependency is not Dependency.REQUIRED and kind is self._report_kind
        is_about_kind = reports or kind is WatchPosition
        return (is_about_kind and key == self.spec.name) or self.queue.owns(kind, key)

    def drain(self, diff: ViewDiff, now: float) -> None:
        changed = not self.queue.empty
        self._resumption.retract(diff)
        self.queue.drain(diff, now)
        if self.queue.empty and not self.problem:
            self._resumption.record(diff, now, changed=changed)
        self.has_demand &= not self.queue.empty
        if len(self.queue) < LIST_AHEAD:
            self._room.set()
        # Last, because an InfraKind says that a template without a fact does not exist.
        if self._report_due and self.queue.empty and not diff.full:
            self._report_due = False
            if self._report:
                diff.put(self._report)
            else:
                diff.remove(self._report_kind.__name__, self.spec.name)

    def rebase(self, old: View, new: View, now: float) -> None:
        """From now on it is drained into another view."""
        self.queue.rebase(old, new, now)
        self._resumption.log_anew()
        self._report_due = self._has_listed or self.given_up or self._report is not None

    def rest(self) -> None:
        if self._may_rest and self.is_small and not (self.problem or self.given_up):
            self.rests, self._position.watch_seconds = True, RESTING_WATCH_SECONDS

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_TEMPLATE_PATIENCE_SECONDS, self._report_delay)
        try:
            await self._keep_following()
        finally:
            timer.cancel()

    def _report_delay(self) -> None:
        """No group grows until every kind of template has been reported on."""
        if self.spec.dependency is Dependency.TEMPLATES and self._report is None:
            self._set_report(f"their list has taken more than {_TEMPLATE_PATIENCE_SECONDS} s")

    async def _keep_following(self) -> None:
        while True:
            try:
                self.resource = await self.spec.locate()
                await self._follow(self.resource)
            except ApiError as error:
                self._fail(error)
                most = _MAX_OPTIONAL_RETRY_SECONDS if self.given_up else _MAX_RETRY_SECONDS
                ceiling = exponential_backoff(_FIRST_RETRY_SECONDS, self._failures, most)
                await asyncio.sleep(self._rng.uniform(ceiling / 2, ceiling))

    async def _follow(self, resource: Resource) -> None:
        """Returns when a new list is needed. Raises when the resource must be located again."""
        query = Query(resource, self._namespace, field_selector=self.spec.field_selector)
        resumption = self._resumption
        self._position = await resumption.begin()
        following = reflector.list_and_watch(self._api, query, self._rng, self._position)
        async with aclosing(following) as notifications:
            async for notification in notifications:
                match notification:
                    case reflector.Changed() | reflector.Deleted():
                        if self.given_up or len(resumption.missed or self.queue) >= WATCH_AHEAD:
                            resumption.void()
                            break
                        exists = isinstance(notification, reflector.Changed)
                        await self._take(notification.raw, exists=exists)
                    case reflector.ListStarted():
                        self.given_up = False
                        self._set_problem(None if self.rests else LISTING)
                        resumption.void()
                        self.queue.start_list()
                        self._objects = 0
                    case reflector.Page():
                        # A name for the items would keep the last page in memory for good.
                        await self._take_page(notification.items)
                    case reflector.ListFinished():
                        self.queue.finish_list()
                        self._objects_listed = self._objects
                        await resumption.listed(self._objects)
                        self._recover()
                    case reflector.Resumed():
                        if self.given_up:
                            break
                        for name, facts in resumption.caught_up().items():
                            self._put(name, facts)
                        self._recover()
                    case reflector.Interrupted(Silent()) if self._position.watch_seconds:
                        # Something on the way drops idle connections, which short watches avoid.
                        self._may_rest = False
                        return
                    case reflector.Interrupted(error):
                        self._interrupted(error)
        self._end_rest()
        self._set_problem(LISTING if self.given_up else BACKLOG)

    def _interrupted(self, error: ApiError) -> None:
        if isinstance(error, Forbidden) and (preferred := self.spec.preferred_namespace):
            # Alternate, since a server that has just started refuses both scopes.
            self._namespace = preferred if self._namespace is None else self.spec.namespace
            raise error
        if isinstance(error, NotFound):
            raise error
        self._fail(error)

    async def _take_page(self, items: Sequence[msgspec.Raw]) -> None:
        for raw in items:
            while len(self.queue) >= LIST_AHEAD:
                self._room.clear()
                await self._room.wait()
            await self._take(raw, exists=True)

    async def _take(self, raw: msgspec.Raw, *, exists: bool) -> None:
        name, facts = self._decode(raw) if exists else (name_and_node(raw)[0], ())
        if name and (missed := self._resumption.missed) is not None:
            missed[name] = facts
        elif name:
            self._put(name, facts)
        self._objects += 1
        if self._objects % _OBJECTS_PER_TURN == 0:
            await asyncio.sleep(0)

    def _put(self, name: str, facts: Facts) -> None:
        if facts and isinstance(pod := facts[0], Pod) and pod.unschedulable is not None:
            self.has_demand = True
        self.queue.put(name, facts, asyncio.get_running_loop().time())
        self._changed.set()

    def _decode(self, raw: msgspec.Raw) -> tuple[str, Facts]:
        try:
            facts = self.spec.decode(raw)
            self._try_encoding(facts)
        except Malformed as error:
            problem = str(error)
        except Exception as error:
            # A fault of ours in one object must not blind us to the others. The error's text is
            # left out because it could quote any part of the object, secrets included.
            problem = f"Capstan failed to read it ({type(error).__name__}). Please report this."
        else:
            if facts:
                return facts[0].key.removeprefix(self.spec.key_spaces[0].prefix), facts
            return name_and_node(raw)[0], ()
        name, node = name_and_node(raw)
        bound_to = node if self.spec.kind == "Pod" else ""
        unreadable = Unreadable(self.spec.unreadable.prefix + name, truncate(problem), bound_to)
        decoder = self.spec.partial_decoder
        rest = decode_partially(raw, decoder) if decoder else None
        return name, (rest, unreadable) if rest else (unreadable,)

    def _try_encoding(self, facts: Facts) -> None:
        """A fact that cannot be encoded would fail a whole write to the log, after every start."""
        for fact in facts:
            # In a list, the pods that share a shape come together.
            if not (self._encoded and fact is self._encoded[-1]):
                encode(fact)
        self._encoded = facts

    def _recover(self) -> None:
        self._has_listed = True
        self._failures = 0
        self._end_rest()
        self._set_problem(None)
        self._set_report("")

    def _fail(self, error: ApiError) -> None:
        self._failures += 1
        self._end_rest()
        text = self._explain(error)
        lasting = isinstance(error, Forbidden | NotFound | NotServed) and (
            not self._has_listed or self._failures >= _FAILURES_TO_GIVE_UP
        )
        if self.spec.dependency is Dependency.OPTIONAL and lasting:
            self._give_up(text if isinstance(error, Forbidden) else "")
        elif not self.given_up:
            self._set_problem(text)
            if self.spec.dependency is Dependency.TEMPLATES and (lasting or not self._has_listed):
                self._set_report(text)

    def _give_up(self, error: str) -> None:
        """Facts that are no longer updated must not look current, so all of them are removed."""
        if not self.given_up:
            self.given_up = True
            self._resumption.void()
            self.queue.start_list()
            self.queue.finish_list()
        self._set_problem(None)
        self._set_report(error)

    def _end_rest(self) -> None:
        self.rests, self._position.watch_seconds = False, 0

    def _set_problem(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self._changed.set()

    def _set_report(self, error: str) -> None:
        if self.spec.dependency is Dependency.TEMPLATES:
            self._report = InfraKind(self.spec.name, error)
        else:
            self._report = Unwatched(self.spec.name, error) if error else None
        self._report_due = True
        self._changed.set()

    def _explain(self, error: ApiError) -> str:
        cluster, namespace = f"the {self.spec.cluster} cluster", self.spec.namespace
        if isinstance(error, Forbidden) and self.resource:
            role = f"Role in namespace {namespace}" if namespace else "ClusterRole"
            return (
                f"{cluster} forbids reading {self.resource.plural}. Add to Capstan's {role} the "
                f'rule {{apiGroups: ["{self.resource.group}"], '
                f"resources: [{self.resource.plural}], verbs: [get, list, watch]}}."
            )
        if isinstance(error, NotFound) and self.resource:
            return (
                f"{cluster} does not serve {self.resource.plural} as {self.resource.api_version}. "
                "Install their CRD, or upgrade the cluster."
            )
        if isinstance(error, Refused) and error.status == 401:
            return f"{cluster} rejects our credentials. Renew the token or the kubeconfig."
        return stable_message(str(error))
