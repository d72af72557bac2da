"""Large ledgers for other benchmarks, written by the release so that it can be measured beside the working tree.

    python benchmarks/large.py FOLDER [--decisions 100000 1000000] [--drop]

Growing them takes long, so they are kept: as PostgreSQL databases, which FOLDER lists, until `--drop`. One decision in
fifty escalates, and half of those are approved. The rare values that filters look for are in the very first decisions,
the worst place for a list that begins with the newest.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import psycopg
from harness import (
    COMMAND,
    RELEASE,
    admin_key,
    create_database,
    drop_database,
    installed,
    instant_adapter,
    program,
    serving,
    triage,
)

RARE = {
    "id": "seldom",
    "type": "decision",
    "config": triage()["nodes"][0]["config"]
    | {"outcomes": [{"value": "rarely", "end": True}, {"value": "never", "end": True}]}
    | {"escalation": {"dueSeconds": 1}},
}
_BATCH = 250


def begin(client):
    for name, document in (("triage", triage("instant")), ("rare", {"nodes": [RARE]})):
        client.save_workflow(name, document)
        client.publish(name)
    runs = [client.start_run("rare", text, subject="somebody") for text in ("rarely", "no idea", "no idea")]
    client.override(runs[1].decisions[0].id, "never")


def grow(url, key, done, wanted, more=lambda number: {}):
    with httpx2.Client(base_url=f"{url}/v1", headers={"Authorization": f"Bearer {key}"}, timeout=600) as http:

        def add(first):
            runs = [{"workflow": "triage", "input": {"number": n}} | more(n) for n in range(first, first + _BATCH)]
            items = http.post("/runs/batch", json={"runs": runs}).raise_for_status().json()["items"]
            for item in items[-first % 100 :: 100]:
                http.post(f"/escalations/{item['run']['decisions'][0]['escalation_id']}/approve").raise_for_status()
            if first % 50_000 == 0:
                print(f"{time.strftime('%X')} {first:,} decisions", file=sys.stderr)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(add, range(done, wanted, _BATCH)))


def settle(url):
    """Vacuums now, rather than by itself in the middle of a measurement, and gives the database's bytes."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
        return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]


def as_released(folder, sizes):
    """Gives the key, and each size's database."""
    databases, done = {}, 0
    with ExitStack() as stack:
        release = stack.enter_context(installed(RELEASE))
        (folder / "ledger.toml").write_text(instant_adapter(stack.enter_context(program("wire.py"))))
        url = os.environ["LEDGER_DATABASE_URL"] = create_database()
        key = admin_key("bench", release)
        for size in sizes:
            with serving(key, release) as client:
                if not done:
                    begin(client)
                grow(client.url, key, done, size)
            settle(url)
            databases[str(size)], done = url if size == sizes[-1] else create_database(url), size
    return key, databases


def migrated(url):
    copy, began = create_database(url), time.perf_counter()
    subprocess.run([*COMMAND, "migrate"], env=os.environ | {"LEDGER_DATABASE_URL": copy}, check=True)
    print(f"That took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    settle(copy)
    return copy


def kept_in(folder, sizes=(100_000, 1_000_000), *, migrate=True):
    """Gives `key`, and by size the databases of the `release` and of the working `tree`. It makes what is missing."""
    folder.mkdir(exist_ok=True)
    os.environ["LEDGER_HOME"], file = str(folder), folder / "ledgers.json"
    kept = json.loads(file.read_text()) if file.exists() else {}
    if not kept:
        kept["key"], kept["release"] = as_released(folder, sizes)
        file.write_text(json.dumps(kept))
    if migrate and "tree" not in kept:
        kept["tree"] = {size: migrated(url) for size, url in kept["release"].items()}
        file.write_text(json.dumps(kept))
    return kept


@contextmanager
def served(kept, url, command=COMMAND):
    """A client of a new server on one of the databases. Its `http` is signed in to both the API and the console."""
    key = kept["key"]
    with (
        serving(key, command, LEDGER_DATABASE_URL=url) as client,
        httpx2.Client(base_url=client.url, headers={"Authorization": f"Bearer {key}"}, timeout=600) as client.http,
    ):
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.http.get("/sign-in").text)
        assert client.http.post("/sign-in", data=dict(hidden) | {"key": key}).is_redirect
        yield client


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--decisions", type=int, nargs=2, default=[100_000, 1_000_000])
    parser.add_argument("--drop", action="store_true", help="drop the databases")
    options = parser.parse_args()
    if not options.drop:
        kept_in(options.folder, options.decisions, migrate=False)
        return
    kept = json.loads((file := options.folder / "ledgers.json").read_text())
    for url in (*kept["release"].values(), *kept.get("tree", {}).values()):
        drop_database(url)
    file.unlink()


if __name__ == "__main__":
    main()
