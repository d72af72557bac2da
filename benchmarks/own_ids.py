"""What references and attributes cost: disk space, and the lists and statistics that go by them.

python benchmarks/own_ids.py [--decisions 100000]
"""

import argparse
import os
from statistics import median

from harness import ledger_with_model, program, seconds, triage
from large import grow, settle

ATTRIBUTES = {"region": [*(f"r{number}" for number in range(20)), "remote"], "channel": ["web", "phone", "post"]}


def own_ids(number):
    """Only the very first is remote, which is the worst place for a list that begins with the newest."""
    attributes = {"region": f"r{number % 20}" if number else "remote", "channel": ATTRIBUTES["channel"][number % 3]}
    return {"reference": f"CLM-{number}", "attributes": attributes}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--decisions", type=int, default=100_000)
    count = parser.parse_args().decisions
    with program("wire.py") as model, ledger_with_model("postgres", model) as client:
        client.save_workflow("triage", triage("instant") | {"attributes": ATTRIBUTES})
        client.publish("triage")
        empty = settle(url := os.environ["LEDGER_DATABASE_URL"])
        grow(client.url, client.key, 0, count, own_ids)
        print(f"{(settle(url) - empty) / count:,.0f} bytes for each run")

        def milliseconds(listed, **filters):
            return 1000 * median(seconds(lambda: next(listed(**filters), None)) for _ in range(15))

        wanted = {
            "reference": ["CLM-0", "CLM-500"],
            "attributes": ["region:remote", "region:r3", "region:r0,channel:web"],
        }
        for name, values in wanted.items():
            lists = (client.decisions, client.runs, client.escalations)
            print(f"By {name}: at most {max(milliseconds(one, **{name: v}) for one in lists for v in values):.0f} ms")
        taken = milliseconds(client.stats, group_by=["attribute:region", "attribute:channel"], impact="refund")
        print(f"Statistics by two attributes: {taken:.0f} ms")


if __name__ == "__main__":
    main()
