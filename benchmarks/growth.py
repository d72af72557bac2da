"""What a ledger ten times as large costs: lists, reports, writes and rebuilds. Reports run beside the release's.

    python benchmarks/growth.py FOLDER [lists] [reports] [writes] [rebuild]

FOLDER lists the ledgers of large.py, which are made if need be. All are served and measured in turn.
"""

import argparse
import math
import os
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from engines import MANY, measure
from harness import (
    COMMAND,
    RELEASE,
    compare,
    in_turn,
    installed,
    instant_adapter,
    peak_of,
    program,
    scratch_database,
    seconds,
)
from large import kept_in, served

FILTERS = {
    "decisions": """
        limit=100 run={oldest.run_id} workflow=triage workflow=rare node=seldom outcome=refund outcome=rarely
        action=proceed action=escalate action=end_run adapter=keywords model={oldest.model} cause=timeout
        decided_by=model decided_by=override actor=benchmark exclude_actor=benchmark final=true final=false
        min_confidence=0.9 min_confidence=0.999 max_confidence=0.5 max_confidence=0.1 since={when} until={when}
        subject=somebody as_of={middle} cursor={middle}
    """,
    "runs": "limit=100 workflow=rare status=waiting status=succeeded subject=somebody cursor={middle}",
    "escalations": "limit=100 status=pending workflow=rare overdue=true",
    "spot-checks": "limit=100",
    "audit": "limit=100 kind=override kind=run kind=decision actor=benchmark run={oldest.run_id} cursor={middle}",
    "actions": "limit=100 action=override action=read actor=benchmark workflow=rare until={when} cursor={middle}",
    "changes": "limit=100 kind=key workflow=rare actor=benchmark",
    "appeals": "limit=100 status=open",
}


def get(client, path):
    return client.http.get(path).raise_for_status()


def timed(client, path):
    return seconds(lambda: get(client, path))


def pages_of(client):
    oldest, last = next(client.decisions(workflow="rare", outcome="rarely")), next(client.decisions())
    values = {"oldest": oldest, "middle": last.sequence // 2, "when": f"{oldest.created_at:%Y-%m-%dT%H:%M:%S.%f}"}
    paths = [f"/v1/{name}?{query.format(**values)}" for name, queries in FILTERS.items() for query in queries.split()]
    return [(client, path) for path in (*paths, f"/v1/decisions/{oldest.id}", f"/v1/runs/{oldest.run_id}/trace")]


def lists(kept, stack):
    clients = [stack.enter_context(served(kept, url)) for url in kept["tree"].values()]
    for pair in zip(*map(pages_of, clients), strict=True):
        compare(f"`{pair[1][1][3:53]}`, ms", in_turn(15, lambda page: 1000 * timed(*page), pair), 1)
    compare("The server's peak memory, MB", [[peak_of(client.pid)] for client in clients])


def check_same(old, new, where="the report"):
    """A later release may add fields."""
    if isinstance(old, dict):
        for name in old.keys() - {"sequence"}:
            check_same(old[name], new[name], name)
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            check_same(*pair, where)
    else:
        # Sums of floats differ in their last digits with their order.
        assert old == new or math.isclose(old, new, rel_tol=1e-9), f"{where} was {old}, and is {new}"


def reports(kept, stack):
    clients = [stack.enter_context(served(kept, url)) for url in kept["tree"].values()]
    what_if = "/v1/calibration?workflow=triage&threshold={}"
    fields = ("/v1/stats?group_by=outcome,day", "/v1/stats?group_by=actor,model&impact=refund")
    for path in (what_if.format(0.9), "/v1/oversight", "/v1/oversight/reviewers", *fields, "/"):
        compare(f"`{path}`, s", in_turn(5, lambda client, path=path: timed(client, path), clients), 3)
    compare("The server's peak memory, MB", [[peak_of(client.pid)] for client in clients])

    print(f"\n| At the larger size | {RELEASE} | Now | Ratio |\n|---|---|---|---|")
    *_, url = kept["release"].values()
    pair = stack.enter_context(served(kept, url, stack.enter_context(installed(RELEASE)))), clients[1]
    check_same(*(get(client, what_if.format(0.876543)).json() for client in pair))
    thresholds = (0.85 + number / 100 for number in count())
    compare("A new what-if, s", in_turn(3, lambda client: timed(client, what_if.format(next(thresholds))), pair), 2)
    for path in ("/v1/oversight", "/"):
        compare(f"`{path}`, s", in_turn(3, lambda client, path=path: timed(client, path), pair), 2)


def writes(kept, stack):
    Path(os.environ["LEDGER_HOME"], "ledger.toml").write_text(instant_adapter(stack.enter_context(program("wire.py"))))
    copies = [stack.enter_context(scratch_database(url)) for url in kept["tree"].values()]
    clients = [stack.enter_context(served(kept, url)) for url in copies]
    compare("Writes, runs/s", in_turn(7, lambda client: measure(client.url, MANY, 3, client.key), clients))


def rebuild(kept, _):
    def rate(size):
        env = os.environ | {"LEDGER_DATABASE_URL": kept["tree"][size]}
        return int(size) / seconds(
            lambda: subprocess.run([*COMMAND, "rebuild"], env=env, check=True, capture_output=True)
        )

    compare("`rebuild`, runs/s", in_turn(1, rate, list(kept["tree"])))


def main():
    jobs = {job.__name__: job for job in (lists, reports, writes, rebuild)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    options = parser.parse_args()
    kept = kept_in(options.folder)
    for name in options.jobs:
        print("\n| | {} | {} | Ratio |\n|---|---|---|---|".format(*kept["tree"]))
        with ExitStack() as stack:
            jobs[name](kept, stack)


if __name__ == "__main__":
    main()
