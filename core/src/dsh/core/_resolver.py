"""The dependency graph: who provides what to whom, in what order they start, and why not."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ._errors import ConfigError, nearest
from ._mount import Mount, Spec
from ._plugin import Need
from ._scope import Scope

_Slot = tuple[str, Scope | str]  # a service in a scope, or in an isolating group


def _slot(spec: Spec, scope: Scope) -> _Slot | None:
    service = spec.plugin.provides if spec.plugin else None
    return (service, spec.row.isolated.get(service, scope)) if service else None


def needs(mount: Mount) -> list[Need]:
    return mount.spec.plugin.needs if mount.spec.plugin else []


def _in_cycle(start: Mount, waits: Mapping[Mount, set[Mount]]) -> bool:
    reached = list(waits[start])
    for mount in reached:
        reached += waits[mount].difference(reached)
    return start in reached


class Graph:
    def __init__(self) -> None:
        self._providers: dict[_Slot, Mount] = {}
        self._consumers: defaultdict[str, dict[Mount, None]] = defaultdict(dict)

    def add(self, mount: Mount) -> None:
        if slot := _slot(mount.spec, mount.scope):
            self._providers[slot] = mount
        for need in needs(mount):
            self._consumers[need.service][mount] = None

    def remove(self, mount: Mount) -> None:
        if slot := _slot(mount.spec, mount.scope):
            del self._providers[slot]
        for need in needs(mount):
            self._consumers[need.service].pop(mount, None)

    def check_unique(self, arriving: Iterable[tuple[Spec, Scope]], leaving: set[str]) -> None:
        claimed: dict[_Slot, Spec] = {}
        for spec, scope in arriving:
            if not (slot := _slot(spec, scope)):
                continue
            present = self._providers.get(slot)
            staying = present.spec if present and present.id not in leaving else None
            if rival := claimed.get(slot, staying):
                raise ConfigError(
                    f"{spec.row.origin}: rows {rival.row.id!r} and {spec.row.id!r} both provide "
                    f"the service {slot[0]!r}. Disable one, or put one in a group that isolates it."
                )
            claimed[slot] = spec

    def provider(
        self, service: str, scope: Scope, isolated: Mapping[str, str], asker: Mount | None = None
    ) -> Mount | None:
        """The nearest row that declares `service`, active or not. None provides to itself."""
        realms = [isolated[service]] if service in isolated else scope.chain()
        for realm in realms:
            if (found := self._providers.get((service, realm))) and found is not asker:
                return found
        return None

    def provider_for(self, mount: Mount, need: Need) -> Mount | None:
        return self.provider(need.service, mount.scope, mount.spec.row.isolated, mount)

    def providers_of(self, mount: Mount) -> list[Mount]:
        found = (self.provider_for(mount, need) for need in needs(mount) if need.kind != "live")
        return [provider for provider in found if provider]

    def users_of(self, provider: Mount, live: bool = False) -> Iterator[tuple[Mount, Need]]:
        """Those who would be given `provider` at their start; or, with `live`, at each use."""
        for mount in self._consumers.get(provider.provides or "", ()):
            for need in needs(mount):
                if (need.kind == "live") == live and self.provider_for(mount, need) is provider:
                    yield mount, need

    def affected(self, roots: Iterable[Mount]) -> dict[Mount, None]:
        """`roots` and all that depends on them, directly or not."""
        found = dict.fromkeys(roots)
        queue = list(found)
        for mount in queue:
            for user in (*mount.dependents, *(user for user, _ in self.users_of(mount))):
                if user not in found:
                    found[user] = None
                    queue.append(user)
        return found

    def start_order(self, mounts: Iterable[Mount]) -> Iterator[Mount]:
        """Providers first, then by row. Members of a cycle are left out."""
        members = list(mounts)
        index = {mount: at for at, mount in enumerate(members)}
        waits = {m: {p for p in self.providers_of(m) if p in index} for m in members}
        users: defaultdict[Mount, list[Mount]] = defaultdict(list)
        for mount, providers in waits.items():
            for provider in providers:
                users[provider].append(mount)
        ready = sorted((m.position, index[m]) for m in members if not waits[m])
        while waits:
            if ready:
                yield (mount := members[heapq.heappop(ready)[1]])
                done = [mount]
            else:
                done = [mount for mount in waits if _in_cycle(mount, waits)]
            for mount in done:
                del waits[mount]
            for mount in done:
                for user in filter(waits.__contains__, users[mount]):
                    waits[user].remove(mount)
                    if not waits[user]:
                        heapq.heappush(ready, (user.position, index[user]))

    def why(self, mount: Mount) -> str:
        """Why `mount` is in its state, followed to the root cause."""
        trail: list[Mount] = []
        words: list[str] = []
        while mount.state == "pending" and mount not in trail:
            trail.append(mount)
            if not (unmet := self._unmet(mount)):
                return "; ".join([*words, f"{mount.id} has not been started"])
            need, provider = unmet
            words.append(f"{mount.id} needs the service {need.service!r}")
            if provider is None:
                return f"{'; '.join(words)}; {self.explain_missing(need.service, None)}"
            mount = provider
        if mount in trail:
            cycle = " -> ".join(it.id for it in (*trail[trail.index(mount) :], mount))
            return f"these rows need each other in a cycle: {cycle}. Make one need `Live[...]`."
        if failure := mount.failure:
            return "; ".join([*words, str(failure._replace(row=f"{mount.id} failed"))])
        return "; ".join([*words, f"{mount.id} is {mount.state}"])

    def explain_missing(self, service: str, provider: Mount | None) -> str:
        if provider:
            return f"the service {service!r} is not available: {self.why(provider)}"
        hint = nearest(service, {name for name, _ in self._providers} - {service})
        return f"no enabled row provides {service!r}. Enable or insert one that does.{hint}"

    def _unmet(self, mount: Mount) -> tuple[Need, Mount | None] | None:
        for kind in ("required", "optional"):
            for need in needs(mount):
                provider = self.provider_for(mount, need)
                if need.kind != kind or (provider and provider.state == "active"):
                    continue
                if kind == "required" or (provider and provider.state == "pending"):
                    return need, provider
        return None
