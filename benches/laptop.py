"""Times the `weir` command, from the start of its process to its end."""

import json
import os
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from work import CHAIN, Json, agent, duration, for_each, line, loop, manifests, resource, row, services, table

MB = 1_000_000


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.mebibytes:.0f} MiB"


@dataclass
class Laptop:
    weir: str
    folder: Path
    url: str
    postgres: str

    def command(self, *words: str) -> Cost:
        """Runs it once, and insists that it succeeds. The memory is the peak of `weir` itself, without workers."""
        peak = self.folder / "peak"
        # GNU time, because a child of this process would be charged with this process's own peak.
        measured = ["time", "--format=%M", f"--output={peak}", self.weir, *words]
        began = time.perf_counter()
        subprocess.run(measured, stdout=subprocess.DEVNULL, check=True)
        return Cost(time.perf_counter() - began, int(peak.read_text()) / 1024)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def flow(self, spec: Json) -> str:
        return self.write("flow.yaml", manifests([*services(self.url), resource("Flow", "main", spec)]))

    def new_store(self) -> str:
        return str(self.folder / f"{uuid.uuid4()}.db")

    def run(self, spec: Json, value: Json = "", store: str | None = None, times: int = 3) -> Cost:
        """Without a store, each time has a new SQLite file."""
        words = ["run", self.flow(spec), "--quiet", "--input-file", self.write("input.json", json.dumps(value))]
        costs = []
        for _ in range(times):
            target = store or self.new_store()
            costs.append(self.command(*words, "--store", target))
            for file in [] if store else self.folder.glob(f"{Path(target).name}*"):
                file.unlink()
        return middle(costs)

    def batch(self, store: str, runs: int, concurrency: int) -> Cost:
        inputs = self.write("inputs.jsonl", "".join(f"{number}\n" for number in range(runs)))
        words = ["run", self.flow(CHAIN), "--quiet", "--inputs", inputs, "--concurrency", str(concurrency)]
        return self.command(*words, "--store", store)

    def lint(self, spec: Json) -> Cost:
        return middle([self.command("lint", self.flow(spec)) for _ in range(5)])


def middle(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))


def chains(laptop: Laptop) -> None:
    table("Ten HTTP calls through `weir run`", "Work", "SQLite", "PostgreSQL")
    stores = [laptop.new_store(), laptop.postgres]
    row("Cold: a new process and a new store", duration(laptop.run(CHAIN, times=21).seconds), "")
    row("A new process", *(duration(laptop.run(CHAIN, store=store, times=21).seconds) for store in stores))
    row("Warm: each of 500, one at a time", *(duration(laptop.batch(s, 500, 1).seconds / 500) for s in stores))
    row("5,000, with 500 at once", *(f"{5000 / laptop.batch(s, 5000, 500).seconds:.0f} a second" for s in stores))


def growth(laptop: Laptop) -> None:
    table("Growth, through `weir run` on a new SQLite store", "Work", "N", "At N", "At 10 N")
    passing = {"template": {"text": "{{ input }}"}}
    append = {"state": {"operation": "append", "key": "log", "value": "{{ nodes.more.iteration }}" + "x" * 1000}}
    call = {"http": {"connection": "api", "path": "/step"}}
    cases: list[tuple[str, int, Callable[[int], Cost]]] = [
        ("`lint` of N nodes", 100, lambda n: laptop.lint(line([passing] * n))),
        ("N templates in a row", 100, lambda n: laptop.run(line([passing] * n))),
        (
            "A `while` of N turns, with two expressions each",
            1000,
            lambda n: laptop.run(loop(n, {"transform": {"expression": "input + 1"}}), 0),
        ),
        ("A loop that appends 1 KB to its state N times", 1000, lambda n: laptop.run(loop(n, append))),
        ("A `forEach` of N templates", 10_000, lambda n: laptop.run(for_each(passing), list(range(n)))),
        ("A `forEach` of N HTTP calls", 1000, lambda n: laptop.run(for_each(call), list(range(n)))),
        ("An agent's N rounds with an HTTP tool", 10, lambda n: laptop.run(agent(n, call), "go")),
        ("N MB through 20 nodes", 5, lambda n: laptop.run(line([passing] * 20), os.urandom(n * MB // 2).hex())),
    ]
    for name, size, measure in cases:
        row(name, f"{size:,}", str(measure(size)), str(measure(10 * size)))


def nodes(laptop: Laptop) -> None:
    def text(size: int) -> str:
        return "".join(f"order {n:08} left the warehouse on time, and nobody wrote in\n" for n in range(size // 62))

    def rows(size: int) -> Json:
        return [{"id": n, "note": f"{n:08} " + "a note on the order " * 9} for n in range(size // 220)]

    def csv(size: int) -> str:
        return "id,note\n" + "".join(f"{each['id']},{each['note']}\n" for each in rows(size))

    table("One node, through `weir run` on a new SQLite store", "Node", "1 KB", "50 MB")
    cases: list[tuple[Json, Callable[[int], Json]]] = [
        ({"template": {"text": "> {{ input }}"}}, text),
        ({"transform": {"expression": "input.upper()"}}, text),
        ({"code": {"source": "RESULT = len(INPUT['input'].splitlines())"}}, text),
        ({"router": {"routes": [{"outcome": "late", "keywords": ["delayed"]}]}}, text),
        ({"combineText": {"parts": ["Log:", "{{ input }}"]}}, text),
        ({"regex": {"pattern": "order [0-9]+"}}, text),
        ({"guardrails": {"checks": ["pii", "secrets"], "action": "mask"}}, text),
        ({"convert": {"to": "csv"}}, rows),
        ({"parser": {"template": "{id}: {note}"}}, rows),
        ({"combineJson": {"inputs": ["{{ input }}"]}}, lambda size: {"rows": rows(size)}),
        ({"csv": {}}, csv),
    ]
    for node, make in cases:
        costs = (laptop.run(line([node]), make(size), times=times) for size, times in [(1000, 5), (50 * MB, 1)])
        row(f"`{next(iter(node))}`", *map(str, costs))
