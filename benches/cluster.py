"""Times Runs on a cluster, from the request that creates one to the watch event that says it has Succeeded."""

import http.client
import json
import statistics
import subprocess
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from work import CHAIN, Json, duration, median, resource, row, services, table

PATIENCE = 300


@dataclass
class Api:
    """The API server, through `kubectl proxy`. The bare figures go the same way as Weir's."""

    port: int

    def __post_init__(self) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def open(self, method: str, path: str, body: Json = None) -> http.client.HTTPResponse:
        encoded = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, encoded, {"content-type": "application/json"})
        response = self.connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.read().decode()}")
        return response

    def ask(self, method: str, path: str, body: Json = None) -> Json:
        return json.load(self.open(method, path, body))

    def watch(self, path: str, selector: str) -> Iterator[Json]:
        """The objects that come to match the field selector from now on."""
        version = self.ask("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]

        def connect(since: str) -> http.client.HTTPResponse:
            return Api(self.port).open("GET", f"{path}?watch=1&resourceVersion={since}&fieldSelector={selector}")

        def follow(events: http.client.HTTPResponse, seen: str) -> Iterator[Json]:
            while True:
                for event in map(json.loads, events):
                    seen = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] == "ADDED":
                        yield event["object"]
                # The API server hangs up on a watcher that falls behind.
                events = connect(seen)

        return follow(connect(version), version)


@dataclass
class Namespace:
    api: Api
    name: str

    def path(self, kind: str) -> str:
        group = "api/v1" if kind == "Pod" else "apis/weir.dev/v1alpha1"
        return f"/{group}/namespaces/{self.name}/{kind.lower()}s"

    def create(self, each: Json) -> Json:
        return self.api.ask("POST", self.path(each["kind"]), each)

    def runs(self, count: int) -> list[float]:
        """The times of Runs that are made one after another."""
        ends, times = self.api.watch(self.path("Run"), "status.phase=Succeeded"), []
        for _ in range(count):
            began = time.perf_counter()
            self.create(new_run())
            next(ends)
            times.append(time.perf_counter() - began)
        return times

    def burst(self, count: int, senders: int = 8) -> float:
        """Runs a second, when that many are made at once."""

        def send(_: int) -> None:
            own = Namespace(Api(self.api.port), self.name)
            for _ in range(count // senders):
                own.create(new_run())

        ends, began = self.api.watch(self.path("Run"), "status.phase=Succeeded"), time.perf_counter()
        with ThreadPoolExecutor(senders) as pool:
            sent = pool.map(send, range(senders))
            for _ in range(count):
                next(ends)
            list(sent)
        return count / (time.perf_counter() - began)


def new_run() -> Json:
    return resource("Run", f"chain-{uuid.uuid4().hex[:12]}", {"flowRef": {"name": "chain"}, "ttl": "1m"})


@contextmanager
def proxy() -> Iterator[Api]:
    with subprocess.Popen(["kubectl", "proxy", "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Api(int(process.stdout.readline().rsplit(":", 1)[1]))
        finally:
            process.terminate()


@contextmanager
def namespace(api: Api, objects: list[Json]) -> Iterator[Namespace]:
    made = Namespace(api, f"bench-{uuid.uuid4().hex[:8]}")
    api.ask("POST", "/api/v1/namespaces", {"metadata": {"name": made.name}})
    try:
        for each in objects:
            made.create(each)
        # Kubernetes gives a new namespace its service account and its CA bundle, without which no pod starts.
        time.sleep(1)
        yield made
    finally:
        api.ask("DELETE", f"/api/v1/namespaces/{made.name}")


def bare_write(space: Namespace) -> float:
    """Rewrites the smallest of Weir's objects, which nothing watches."""
    journal, times = space.create(resource("Journal", "bare", {"format": 1, "epoch": 0})), []
    for epoch in range(1, 201):
        journal["spec"]["epoch"], began = epoch, time.perf_counter()
        journal = space.api.ask("PUT", f"{space.path('Journal')}/bare", journal)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def bare_pod(space: Namespace) -> float:
    container = {"name": "c", "image": "lab.local/busybox", "imagePullPolicy": "Never", "command": ["sleep", "60"]}
    pod = {
        "kind": "Pod",
        "metadata": {"name": "bare"},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0},
    }
    running, began = space.api.watch(space.path("Pod"), "status.phase=Running"), time.perf_counter()
    space.create(pod)
    next(running)
    return time.perf_counter() - began


def chains(url: str, postgres: str) -> None:
    chain = [*services(url), resource("Flow", "chain", CHAIN)]
    database = [
        resource("Connection", "store", {"postgres": {"url": postgres}}),
        resource("ExecutorPool", "default", {"store": {"connection": "store"}}),
    ]
    table("Ten HTTP calls through a Run", "Work", "Journal objects", "PostgreSQL")
    with proxy() as api:
        pods = []
        cold: list[list[float]] = [[], []]
        for _ in range(5):
            with namespace(api, []) as space:
                pods.append(bare_pod(space))
            for times, objects in zip(cold, [chain, chain + database], strict=True):
                with namespace(api, objects) as space:
                    times += space.runs(1)
        row(f"Cold: no pod yet (a bare pod starts in {median(pods)})", *map(median, cold))
        # Deleting those namespaces keeps the cluster busy for a while.
        time.sleep(15)
        with namespace(api, chain) as objects_space, namespace(api, chain + database) as postgres_space:
            spaces = [objects_space, postgres_space]
            write = duration(bare_write(objects_space))
            row(f"Warm (a bare write takes {write})", *(median(space.runs(110)[10:]) for space in spaces))
            row("1,000 at once", *(f"{space.burst(1000):.0f} a second" for space in spaces))
