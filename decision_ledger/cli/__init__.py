"""The `decision-ledger` command. Modules import the server's parts only when a command needs them, to start fast."""

import os
import sys
from typing import Any

import typer

from decision_ledger.cli import batch, database, demo, oversight, workflows
from decision_ledger.cli.output import complain
from decision_ledger.client import LedgerError
from decision_ledger.failure import Failure

_PLAIN: dict[str, Any] = {
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "add_completion": False,
}

app = typer.Typer(help="Decisions by fast classifier models: gated, overridable and on record.", **_PLAIN)
for command in (
    demo.demo,
    database.serve,
    workflows.check,
    workflows.publish,
    batch.run,
    oversight.decisions,
    oversight.trace,
    oversight.escalations,
    oversight.approve,
    oversight.reject,
    oversight.override,
    oversight.review,
    database.rebuild,
    database.migrate,
):
    app.command()(command)

keys = typer.Typer(help="Manage API keys on the database itself.", **_PLAIN)
keys.command("create")(database.create_key)
app.add_typer(keys, name="keys")


def main() -> None:
    try:
        app(prog_name="decision-ledger")
    except (Failure, LedgerError) as error:
        complain(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
