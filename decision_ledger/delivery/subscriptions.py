"""Commands on subscriptions, and their views with the URL added."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from decision_ledger.delivery import endpoints
from decision_ledger.delivery.addresses import Guard
from decision_ledger.delivery.endpoints import Endpoint
from decision_ledger.delivery.feed import check_position
from decision_ledger.delivery.selection import checked_types
from decision_ledger.domain import ids
from decision_ledger.domain.aggregate import Act
from decision_ledger.domain.errors import Refused, not_found
from decision_ledger.domain.subscription import Subscription
from decision_ledger.engine.context import Context, new_id, until_it_wins
from decision_ledger.engine.directory import Caller
from decision_ledger.projections import subscriptions as listed
from decision_ledger.projections.paging import View, Window, head
from decision_ledger.store.commits import Commit
from decision_ledger.store.deliveries import DELIVERIES
from decision_ledger.store.private import TEXTS, VAULTS, Vault
from decision_ledger.store.tables import Changes, Session

MOST_PER_TENANT = 100


class Subscriptions:
    def __init__(self, context: Context, guard: Guard) -> None:
        self._context, self._store, self._guard = context, context.store, guard

    async def create(self, caller: Caller, url: str, types: Sequence[str] | None, after: int | None) -> View:
        """With no `after`, delivery begins with the entry that this makes. The secret is shown only here."""
        tenant, wanted, target = caller.tenant, types and checked_types(types), await self._guard.checked(url)
        id, endpoint = new_id("sub"), Endpoint(str(target), endpoints.new_secret())

        async def create() -> None:
            if await self._store.read(lambda session: listed.count(session, tenant)) >= MOST_PER_TENANT:
                raise Refused("bad_state", f"A tenant can have {MOST_PER_TENANT} subscriptions. Delete one first.")
            act = self._context.act(caller.actor)
            Subscription.create(act, id, tenant, target.raw_host or "", wanted, await self._position(tenant, after))
            commit = Commit(act.events, unchanged={f"subscriptions/{tenant}": 0})
            commit.condition = lambda session: listed.count(session, tenant) < MOST_PER_TENANT
            endpoint.keep(commit.changes, self._context.private.create(commit.changes, id, tenant))
            await self._store.commit(commit)

        await until_it_wins(create)
        return await self.get(tenant, id) | {"secret": endpoint.secret}

    async def pause(self, caller: Caller, id: str) -> None:
        await self._change(caller, id, lambda subscription, act, _: subscription.pause(act))

    async def resume(self, caller: Caller, id: str) -> None:
        await self._change(caller, id, lambda subscription, act, _: subscription.resume(act))

    async def replay(self, caller: Caller, id: str, after: int) -> None:
        await self._position(caller.tenant, after)
        await self._change(caller, id, lambda subscription, act, _: subscription.replay_after(act, after))

    async def rotate_secret(self, caller: Caller, id: str, overlap: timedelta) -> str:
        async def rotate() -> str:
            subscription = await self.find(caller.tenant, id)
            vault, old = await self.endpoint(id)  # read second, so that the version catches a rotation in between
            if not (vault and old):
                raise Refused("gone", "This subscription's URL is lost. Delete it and make another.")
            subscription.rotate_secret(act := self._context.act(caller.actor))
            commit, new = Commit(act.events), old.rotated(act.time, overlap)
            new.keep(commit.changes, vault)
            await self._store.commit(commit)
            return new.secret

        return await until_it_wins(rotate)

    async def delete(self, caller: Caller, id: str) -> None:
        def delete(subscription: Subscription, act: Act, changes: Changes) -> None:
            subscription.delete(act)
            changes.delete(VAULTS, ids.stem(id))
            changes.delete(TEXTS, f"{ids.stem(id)}/{endpoints.TEXT}")
            changes.delete(DELIVERIES, id)

        await self._change(caller, id, delete)

    async def get(self, tenant: str, id: str) -> View:
        def read(session: Session) -> View | None:
            view = listed.get(session, tenant, ids.checked("subscription", id), self._context.now())
            return view and self._with_urls(session, [view])[0]

        if view := await self._store.read(read):
            return view
        raise not_found("subscription")

    async def page(self, tenant: str, window: Window) -> View:
        def read(session: Session) -> View:
            page = listed.page(session, tenant, window, self._context.now())
            return page | {"items": self._with_urls(session, page["items"])}

        return await self._store.read(read)

    async def find(self, tenant: str, id: str) -> Subscription:
        found = await self._store.load(lambda app: app.find(Subscription, ids.checked("subscription", id), tenant))
        if found is None or found.deleted:
            raise not_found("subscription")
        return found

    async def endpoint(self, id: str) -> tuple[Vault | None, Endpoint | None]:
        def read(session: Session) -> tuple[Vault | None, Endpoint | None]:
            vault = self._context.private.open(session, id)
            return vault, Endpoint.read(session, vault)

        return await self._store.read(read)

    def _with_urls(self, session: Session, views: list[View]) -> list[View]:
        stored = self._context.private.read_each(session, {view["id"]: endpoints.TEXT for view in views})
        urls = {id: Endpoint(**text).shown_url for id, text in stored.items() if text}
        return [{"id": view["id"], "url": urls.get(view["id"])} | view for view in views]

    async def _position(self, tenant: str, after: int | None) -> int:
        last = await self._store.read(lambda session: head(session, tenant))
        check_position(after or 0, last)
        return last if after is None else after

    async def _change(self, caller: Caller, id: str, command: Callable[[Subscription, Act, Changes], None]) -> None:
        async def change() -> None:
            act, changes = self._context.act(caller.actor), Changes()
            command(await self.find(caller.tenant, id), act, changes)
            if act.events:
                await self._store.commit(Commit(act.events, changes))

        await until_it_wins(change)
