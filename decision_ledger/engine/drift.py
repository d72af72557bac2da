"""Notices when an adapter begins to answer as another version, as when an alias such as `jev-latest` moves."""

import time
from dataclasses import dataclass

from decision_ledger.domain import events as ev
from decision_ledger.domain.aggregate import Remark
from decision_ledger.engine.context import Context, new_id, until_it_wins
from decision_ledger.store.commits import Commit
from decision_ledger.store.tables import Session, Table, one

ANSWERING = Table("answering", {"id": "text", "model": "text"})

_SPELL_SECONDS = 60
_LOOKS_PER_SPELL = 10


@dataclass(slots=True)
class _Spell:
    """The database is asked once in each, and again when the version changes. A provider that answers from two
    versions at once, in a rollout, must not cost an entry for every decision, so there is a limit."""

    ends: float
    model: str | None = None
    looks: int = 0


class Drift:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._spells: dict[tuple[str, str], _Spell] = {}

    async def note(self, tenant: str, adapter: str, model: str) -> None:
        spell, now = self._spells.get((tenant, adapter)), time.monotonic()
        if spell is None or spell.ends < now:
            spell = self._spells[tenant, adapter] = _Spell(now + _SPELL_SECONDS)
        if spell.model != model and spell.looks < _LOOKS_PER_SPELL:
            spell.model = model
            spell.looks += 1
            try:
                await until_it_wins(lambda: self._record(tenant, adapter, model))
            except BaseException:
                self._spells.pop((tenant, adapter), None)
                raise

    async def _record(self, tenant: str, adapter: str, model: str) -> None:
        id = f"{tenant}/{adapter}"

        def last_known(session: Session) -> str | None:
            row = one(session, "SELECT model FROM answering WHERE id = ?", id)
            return row["model"] if row else None

        if (previous := await self._context.store.read(last_known)) == model:
            return
        act = self._context.act()
        if previous is not None:
            act.record(
                Remark.blank(new_id("drift"), tenant),
                ev.ModelChanged,
                adapter=adapter,
                model=model,
                previous_model=previous,
            )
        commit = Commit(act.events, unchanged={f"answering/{id}": 0}, condition=lambda s: last_known(s) == previous)
        commit.changes.put(ANSWERING, {"id": id, "model": model})
        await self._context.store.commit(commit)
