"""The flows that are timed, and how results are printed."""

import json
import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

Json = Any


def resource(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def line(nodes: Sequence[Json]) -> Json:
    """A Flow's spec in which each node follows the one before."""
    named = [{"name": f"n{place}", **node} for place, node in enumerate(nodes)]
    return {"nodes": named, "edges": [{"from": a["name"], "to": b["name"]} for a, b in pairwise(named)]}


def services(url: str) -> list[Json]:
    """The Connection and the Model that lead to nginx."""
    return [
        resource("Connection", "api", {"http": {"url": url}}),
        resource("Model", "default", {"provider": "openai", "model": "instant", "url": f"{url}/v1"}),
    ]


CHAIN = line([{"http": {"connection": "api", "path": "/step"}}] * 10)


def loop(turns: int, body: Json) -> Json:
    return {
        "nodes": [
            {"name": "more", "while": {"condition": f"nodes.more.iteration < {turns}", "maxIterations": turns}},
            {"name": "body", **body},
        ],
        "edges": [{"from": "more", "outcome": "continue", "to": "body"}, {"from": "body", "to": "more"}],
    }


def for_each(body: Json) -> Json:
    return {"nodes": [{"name": "each", "forEach": {"node": "body"}}, {"name": "body", **body}]}


def agent(rounds: int, tool: Json) -> Json:
    """nginx asks for the tool every time, so the agent always ends at its limit of steps."""
    helper = {"name": "helper", "onError": "skip", "agent": {"maxSteps": rounds + 1, "tools": [{"node": "body"}]}}
    return {"nodes": [helper, {"name": "body", **tool}]}


def manifests(objects: Iterable[Json]) -> str:
    return "\n---\n".join(json.dumps(each) for each in objects)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def median(samples: Sequence[float]) -> str:
    return duration(statistics.median(samples))


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
