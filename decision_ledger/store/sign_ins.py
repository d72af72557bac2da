"""Who is signed in to the console. Operational state: rows are found by a keyed hash of their token."""

from datetime import datetime

from decision_ledger.domain.times import to_micros
from decision_ledger.store.tables import Changes, Row, Session, Table, one

SIGN_INS = Table(
    "sign_ins", {"id": "text", "tenant": "text", "key_id": "text", "expires_at": "bigint", "once": "boolean"}
)


def add(session: Session, id: str, tenant: str, key_id: str, until: datetime, *, once: bool) -> None:
    changes = Changes()
    changes.put(SIGN_INS, {"id": id, "tenant": tenant, "key_id": key_id, "expires_at": to_micros(until), "once": once})
    session.write(changes)


def find(session: Session, id: str, now: datetime) -> Row | None:
    """A cookie's row. A link does not count until it has been exchanged."""
    return one(session, "SELECT * FROM sign_ins WHERE id = ? AND NOT once AND expires_at > ?", id, to_micros(now))


def exchange(session: Session, link: str, cookie: str, now: datetime, until: datetime) -> None:
    """The link's row becomes the cookie's, so of two who follow one link only the first finds it."""
    sql = "UPDATE sign_ins SET id = ?, once = FALSE, expires_at = ? WHERE id = ? AND once AND expires_at > ?"
    session.execute(sql, cookie, to_micros(until), link, to_micros(now))


def remove(session: Session, id: str) -> None:
    session.execute("DELETE FROM sign_ins WHERE id = ?", id)


def forget_before(session: Session, time: datetime) -> None:
    session.execute("DELETE FROM sign_ins WHERE expires_at <= ?", to_micros(time))
