"""What the benchmarks share: running a program, taking turns, and printing a Markdown table."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Returns a program's output, or exits with its message. env adds to the environment."""
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def alternate(sides: Sequence[Callable[[], T]], rounds: int) -> list[list[T]]:
    """Returns each side's results, round by round. Every other round runs in the reverse order."""
    results: list[list[T]] = [[] for _ in sides]
    for turn in range(rounds):
        for side, own in list(zip(sides, results))[:: -1 if turn % 2 else 1]:
            own.append(side())
    return results


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")
