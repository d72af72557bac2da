"""Checks an archive: bundles that follow one another, from a log's first entry."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from decision_ledger.evidence.errors import NotVerified
from decision_ledger.evidence.notes import Cosignature, stated_size
from decision_ledger.evidence.verifier import checkpoint_in, verify_bundle

_NAME = re.compile(r"[0-9]{20}\.zip")


@dataclass(frozen=True, slots=True)
class VerifiedArchive:
    """The bundles are proved to hold every entry of one log, from the first up to `size`."""

    origin: str
    size: int
    root: bytes
    bundles: int
    last_time: str
    cosignatures: tuple[Cosignature, ...]


def name_of(first_sequence: int) -> str:
    """Two writers that would add the same stretch choose the same name, so that only one of them can."""
    return f"{first_sequence:020}.zip"


def in_order(names: Iterable[str]) -> list[str]:
    """Picks out an archive's bundles."""
    return sorted(filter(_NAME.fullmatch, names))


def verify_archive(
    folder: str | os.PathLike[str],
    vkeys: str | Iterable[str],
    *,
    since: str | None = None,
    progress: Callable[[float], object] | None = None,
    witnesses: str | Iterable[str] = (),
) -> VerifiedArchive:
    """Its arguments are as for `verify_bundle`. The witnesses must have cosigned the last bundle, which covers all."""
    names, keys = in_order(os.listdir(folder)), [vkeys] if isinstance(vkeys, str) else list(vkeys)
    if not names:
        raise NotVerified("The folder holds no bundle of an archive.")
    size, previous = 0, None
    for done, name in enumerate(names, 1):
        if (first := int(name.removesuffix(".zip"))) > size + 1:
            raise NotVerified(f"The archive has a gap: entries {size + 1} to {first - 1} are in none of its bundles.")
        path, is_last = Path(folder, name), done == len(names)
        try:
            proved = verify_bundle(path, keys, since=previous, witnesses=witnesses if is_last else ())
            if proved.first_sequence != first:
                raise NotVerified(f"It begins with entry {proved.first_sequence}, which is not what its name says.")
            if since is not None and (is_last or (stated_size(since) or 0) <= proved.size):
                verify_bundle(path, keys, since=since)
                since = None
        except NotVerified as error:
            raise NotVerified(f"{name}: {error}") from None
        size, previous = proved.size, checkpoint_in(path)
        if progress:
            progress(done / len(names))
    return VerifiedArchive(proved.origin, size, proved.root, len(names), proved.last_time, proved.cosignatures)
