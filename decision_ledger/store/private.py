"""The private store: encrypted text that can be erased, kept apart from the log that cannot.

Each run, and each key, has a vault: a random salt, and texts encrypted under a key derived from that salt. Without
the salt the texts are unreadable and their hashes in the log mean nothing.
"""

import hmac
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
from cryptography.exceptions import InvalidTag

from decision_ledger.domain import ids
from decision_ledger.domain.times import to_micros
from decision_ledger.store.canonical import canonical
from decision_ledger.store.keyring import Keyring, Purpose
from decision_ledger.store.tables import Changes, Row, Session, Table

log = logging.getLogger(__name__)

VAULTS = Table("vaults", {"id": "text", "tenant": "text", "subject_hash": "text", "sealed": "bytea"})
TEXTS = Table("texts", {"id": "text", "sealed": "bytea", "expires_at": "bigint"})

_SALT_BYTES = 32
_SWEEP = 1000


@dataclass(frozen=True, slots=True)
class Vault:
    id: str
    salt: bytes
    subject: str | None
    keyring: Keyring

    def hash(self, value: Any) -> str:
        return self.hash_bytes(canonical(value))

    def hash_bytes(self, text: bytes, scheme: str = "hmac-sha256") -> str:
        """The default scheme is for canonical JSON."""
        return f"{scheme}:{hmac.digest(self.salt, text, 'sha256').hex()}"

    def put(self, changes: Changes, name: str, value: Any, expires_at: datetime | None = None) -> None:
        id = f"{self.id}/{name}"
        sealed = self.keyring.seal("text", self.salt, id, orjson.dumps(value))
        changes.put(TEXTS, {"id": id, "sealed": sealed, "expires_at": expires_at and to_micros(expires_at)})

    def discard(self, changes: Changes, name: str) -> None:
        changes.delete(TEXTS, f"{self.id}/{name}")

    def read(self, session: Session, names: Iterable[str], now: datetime | None = None) -> dict[str, Any]:
        """Those that are there, by name. With `now`, a text that has expired is gone even before it is swept."""
        rows = session.all("SELECT * FROM texts WHERE id = ANY(?)", [f"{self.id}/{name}" for name in names])
        kept = (row for row in rows if now is None or row["expires_at"] is None or row["expires_at"] > to_micros(now))
        return {row["id"].partition("/")[2]: text for row in kept if (text := self.unseal(row)) is not None}

    def unseal(self, row: Row) -> Any:
        plain = _opened(self.keyring, "text", self.salt, row)
        return plain and orjson.loads(plain)


def _opened(keyring: Keyring, purpose: Purpose, context: bytes, row: Row) -> bytes | None:
    """A damaged row counts as gone, so that its run can still be cancelled and stops no other."""
    try:
        return keyring.open(purpose, context, row["id"], row["sealed"])
    except (InvalidTag, ValueError):
        log.error("The private row %s is damaged, and cannot be decrypted.", row["id"])
        return None


class PrivateStore:
    """A vault is found by the id of its run or key, or of anything that belongs to the run."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def create(self, changes: Changes, owner: str, tenant: str, subject: str | None = None) -> Vault:
        """A key's name takes the place of a subject, but is never found as one: a customer may have the same name."""
        vault = Vault(ids.stem(owner), os.urandom(_SALT_BYTES), subject, self._keyring)
        sealed = self._keyring.seal("salt", vault.id.encode(), vault.id, vault.salt + (subject or "").encode())
        subject_hash = self.subject_hash(tenant, subject) if subject and not owner.startswith("key_") else None
        changes.put(VAULTS, {"id": vault.id, "tenant": tenant, "subject_hash": subject_hash, "sealed": sealed})
        return vault

    def open(self, session: Session, owner: str) -> Vault | None:
        """None once it has been erased."""
        return self.open_all(session, [owner]).get(owner)

    def open_all(self, session: Session, owners: Iterable[str]) -> Mapping[str, Vault]:
        stems = {owner: ids.stem(owner) for owner in owners}
        vaults = {}
        for row in session.all("SELECT id, sealed FROM vaults WHERE id = ANY(?)", list(set(stems.values()))):
            if (plain := _opened(self._keyring, "salt", row["id"].encode(), row)) is None:
                continue
            vaults[row["id"]] = Vault(
                row["id"], plain[:_SALT_BYTES], plain[_SALT_BYTES:].decode() or None, self._keyring
            )
        return {owner: vaults[stem] for owner, stem in stems.items() if stem in vaults}

    def read_each(self, session: Session, names: Mapping[str, str]) -> dict[str, Any]:
        """One named text for each owner, leaving out those that are gone."""
        vaults = self.open_all(session, names)
        owners = {f"{vault.id}/{names[owner]}": owner for owner, vault in vaults.items()}
        rows = session.all("SELECT * FROM texts WHERE id = ANY(?)", list(owners))
        return {owners[row["id"]]: vaults[owners[row["id"]]].unseal(row) for row in rows}

    def subject_hash(self, tenant: str, subject: str) -> str:
        return self._keyring.digest("subject", tenant, subject)

    def names(self, session: Session, key_ids: Iterable[str]) -> dict[str, str | None]:
        """Who holds each key. A key's name is its vault's subject."""
        keys = {id for id in key_ids if id.startswith("key_")}
        return {id: vault.subject for id, vault in self.open_all(session, keys).items()} if keys else {}


def sweep(session: Session, now: datetime) -> bool:
    """Deletes some texts whose retention has run out, and says whether more may be waiting."""
    rows = session.all(f"SELECT id FROM texts WHERE expires_at <= ? LIMIT {_SWEEP}", to_micros(now))
    session.execute("DELETE FROM texts WHERE id = ANY(?)", [row["id"] for row in rows])
    return len(rows) == _SWEEP
