"""Runs, and the trace of one."""

from starlette.responses import Response

from decision_ledger.api.console.diagram import Diagram
from decision_ledger.api.console.formats import Json
from decision_ledger.api.console.listing import Listed
from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import Visit
from decision_ledger.api.runs import RunQuery, list_runs, trace_run
from decision_ledger.domain import events as ev

pages = Pages()


@pages.get("/runs", needs=list_runs)
async def show_runs(visit: Visit) -> Response:
    return await visit.page("runs", listed=await Listed.by(visit, RunQuery, lambda query: visit.use(list_runs, query)))


@pages.get("/runs/{id}", needs=trace_run)
async def show_trace(visit: Visit, id: str) -> Response:
    trace, graph = await visit.use(trace_run, id), await visit.graph(id)
    path = _path(trace)
    return await visit.page(
        "trace",
        run=trace["run"],
        timeline=trace["items"],
        graph=graph,
        diagram=Diagram.of(graph, path),
        stops=_stops(trace["run"], path),
    )


def _path(trace: Json) -> dict[str, str | None]:
    """Gives each step that the run reached, in order, with the way that it left by.

    Cancelling a run takes its last decision's outcome away, so the route is read from the entries.
    """
    path: dict[str, str | None] = {}

    def leave(node: str, ruling: Json) -> None:
        while next(reversed(path)) != node:  # An override has withdrawn the task that was waiting.
            path.popitem()
        path[node] = ruling.get("edge") or ruling.get("outcome")

    for item in trace["items"]:
        if item["type"] == ev.StepCompleted.TOPIC:
            path[item["node"]] = ""
        elif item["type"] == ev.DecisionFinalized.TOPIC and item["closed_by"] == "run_ended":
            leave(item["node"], item)
        elif item["type"] in (ev.RunStarted.TOPIC, ev.RunRouted.TOPIC):
            if item.get("decision_node"):
                leave(item["decision_node"], item)
            path.setdefault(item["node"], None)
    return path


def _stops(run: Json, path: dict[str, str | None]) -> dict[str, str]:
    """Names the step at which the run was cut short, if it was, and how."""
    if run["status"] not in ("failed", "cancelled"):
        return {}
    return {next(reversed(path)): "Rejected" if run["reason"] == "rejected" else run["status"].capitalize()}
