"""Times a training step on one rank and on several, one core each, and prints a Markdown table.

    python scaling.py --quell build/quell                      # every row
    python scaling.py --quell build/quell 'paper*' --ranks 4   # some rows, on four cores

Both sides take the same global batch, in turns, so a perfect result is a speed-up equal to the number
of ranks: an efficiency of 100%. A row shows the medians over the rounds, and the least and greatest of
the rounds' efficiencies. The ranks stay on this machine. It needs Linux, and Open MPI or MPICH.
"""

import argparse
import json
import subprocess
from fnmatch import fnmatch
from functools import partial
from statistics import median

from harness import alternate, print_header, run

ROWS = {
    "paper": "--preset paper --batch 8 --steps 3",
    "paper-fp32": "--preset paper --batch 8 --precision fp32 --steps 3",
    "paper-norm": "--preset paper --batch 8 --norm batch --steps 3",
    "small": "--preset small --batch 8 --steps 50",
}


def launcher(program: str, ranks: int) -> list[str]:
    """Returns the start of a command that binds each rank to a core of its own."""
    version = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout
    if "HYDRA" in version:
        flags = "-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -bind-to core -genv UCX_TLS self,sm"
    else:
        flags = f"--allow-run-as-root --host localhost:{ranks} --map-by core --bind-to core"
        flags += " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
    return [program, *flags.split(), "-np", str(ranks)]


def step_seconds(options: argparse.Namespace, flags: str, ranks: int) -> float:
    command = [*launcher(options.mpirun, ranks), options.quell, "bench", "--json", "--device", "cpu", *flags.split()]
    result = json.loads(run(*command, env={"GOMAXPROCS": "1"}))
    if result["ranks"] != ranks:
        raise SystemExit(f"{result['ranks']} ranks ran, not {ranks}")
    return float(result["seconds_per_step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=["*"], help=f"patterns of: {', '.join(ROWS)}")
    parser.add_argument("--quell", default="quell")
    parser.add_argument("--mpirun", default="mpirun", help="Open MPI's mpirun, or MPICH's mpiexec")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = {name: flags for name, flags in ROWS.items() if any(fnmatch(name, pattern) for pattern in options.rows)}
    if not rows or options.ranks < 2 or options.rounds < 1:
        parser.error("it needs a row that matches, two ranks or more, and a round or more")

    print_header("row", "1 rank, ms", f"{options.ranks} ranks, ms", "speed-up", "efficiency", "range")
    for name, flags in rows.items():
        sides = [partial(step_seconds, options, flags, ranks) for ranks in (1, options.ranks)]
        one, many = alternate(sides, options.rounds)
        shares = [a / b / options.ranks for a, b in zip(one, many, strict=True)]
        print(
            f"| {name} | {1e3 * median(one):.1f} | {1e3 * median(many):.1f} | {options.ranks * median(shares):.2f}x "
            f"| {median(shares):.1%} | {min(shares):.1%}–{max(shares):.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
