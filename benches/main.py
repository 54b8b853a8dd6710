"""Weir's benchmarks, as Markdown tables. `hack/bench` builds and starts what they need.

Usage: main.py WEIR URL FOLDER [SECTION...]
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import cluster
import laptop


def main() -> None:
    weir, url, folder, *wanted = sys.argv[1:]
    machine = laptop.Laptop(weir, Path(folder), url, os.environ["WEIR_TEST_POSTGRES_URL"])
    sections: dict[str, Callable[[], None]] = {
        "chain": lambda: laptop.chains(machine),
        "growth": lambda: laptop.growth(machine),
        "nodes": lambda: laptop.nodes(machine),
        "cluster": lambda: cluster.chains(url, os.environ["WEIR_TEST_POSTGRES_POD_URL"]),
    }
    if unknown := set(wanted) - set(sections):
        sys.exit(f"no section {', '.join(sorted(unknown))}; there are {', '.join(sections)}")
    for name in wanted or sections:
        sections[name]()


if __name__ == "__main__":
    main()
