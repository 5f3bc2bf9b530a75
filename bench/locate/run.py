"""Times Quell's localization beside Ceres, and as the network grows. Prints Markdown tables.

    python bench/locate/run.py --quell build/quell --ceres PREFIX        # every table
    python bench/locate/run.py --quell build/quell scaling               # one of: ceres, scaling

PREFIX holds Ceres 2.2: micromamba create -p PREFIX -c conda-forge ceres-solver

Both sides solve one generated snapshot from the nodes' given positions, for positions only. Each reports the
time of its solver without reading the files. Quell's includes sorting the ranges, checking the radio and
each node's status; Ceres's leaves out building the problem. The sides take turns, and rows show medians.
Ceres runs with its defaults, and with the settings that are fastest at Quell's accuracy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
AGENT_SHARE = 100 / 113


@dataclass(frozen=True)
class Run:
    solver: float  # seconds
    process: float
    peak_bytes: int
    rmse: float
    coverage: float | None


def measure(command: list[str]) -> Run:
    began = time.perf_counter()
    # A second pool of threads, in the BLAS, only slows Ceres on factors this small.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=said, env=environment)
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.perf_counter() - began
        if status != 0:
            said.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{said.read()}")
    result = json.loads(output)
    score = result["score"]
    return Run(result["seconds"], elapsed, usage.ru_maxrss * 1024, score["rmse"], score.get("coverage"))


def alternate(commands: dict[str, list[str]], rounds: int) -> dict[str, Run]:
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for turn in range(rounds):
        for name in list(commands)[:: -1 if turn % 2 else 1]:
            runs[name].append(measure(commands[name]))
    return {
        name: Run(
            median(r.solver for r in own),
            median(r.process for r in own),
            max(r.peak_bytes for r in own),
            own[0].rmse,
            own[0].coverage,
        )
        for name, own in runs.items()
    }


def generate(quell: str, folder: Path, nodes: int) -> int:
    """Writes a snapshot at the standard scenario's density, and returns its number of ranges."""
    agents = round(nodes * AGENT_SHARE)
    flags = ["--agents", str(agents), "--anchors", str(nodes - agents), "--steps", "1", "--json"]
    return int(json.loads(subprocess.check_output([quell, "generate", "network", str(folder), *flags]))["ranges"])


def locate(quell: str, folder: Path, *flags: str) -> list[str]:
    return [quell, "locate", str(folder), "--range-sigma", "1", "--summary", "--json", *flags]


def build_ceres(prefix: Path, work: Path) -> str:
    program, include, lib = work / "ceres", prefix / "include", prefix / "lib"
    flags = ["-O3", "-march=native", "-std=c++17", "-DNDEBUG", "-DGLOG_USE_GLOG_EXPORT"]
    flags += [f"-I{include}", f"-I{include}/eigen3"]
    libraries = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lceres", "-lglog"]
    subprocess.run(["g++", *flags, str(HERE / "ceres.cc"), "-o", str(program), *libraries], check=True)
    return str(program)


def beside_ceres(quell: str, prefix: Path, work: Path, nodes: int, rounds: int) -> None:
    folder, ceres = work / "snapshot", build_ceres(prefix.resolve(), work)
    ranges = generate(quell, folder, nodes)
    ours = locate(quell, folder, "--method", "bpmf", "--positions-only")
    cores = len(os.sched_getaffinity(0))

    def theirs(solver: str, threads: int, tolerance: str) -> tuple[str, list[str]]:
        name = f"Ceres, {solver}, tolerance {tolerance}, threads {threads}"
        return name, [ceres, str(folder), "1", solver, str(threads), tolerance]

    commands = {"Quell bpmf": ours} | dict([theirs("cholesky", cores, "1e-6")])
    target = 1.01 * measure(ours).rmse
    for solver in ("cholesky", "cg"):
        tried = dict(theirs(solver, n, t) for n in {1, cores} for t in ("1e-1", "1e-2", "1e-3", "1e-4"))
        fair = {name: run.solver for name, run in alternate(tried, 1).items() if run.rmse <= target}
        if fair:
            best = min(fair, key=lambda name: fair[name])
            commands[best] = tried[best]
    results = alternate(commands, rounds)
    print(f"One snapshot of {nodes:,} nodes and {ranges:,} ranges:\n")
    print("| solver | seconds | times Quell's | whole process (s) | peak MB | RMSE (m) |\n|---|---|---|---|---|---|")
    for name, r in results.items():
        ratio = r.solver / results["Quell bpmf"].solver
        print(f"| {name} | {r.solver:.4f} | {ratio:.1f} | {r.process:.3f} | {r.peak_bytes / 1e6:.0f} | {r.rmse:.3f} |")
    print()


def scaling(quell: str, work: Path, sizes: list[int], rounds: int) -> None:
    print("| nodes | ranges | method | seconds | µs a range | peak MB | RMSE (m) | in the 95% ellipse |")
    print("|---" * 8 + "|")
    for nodes in sizes:
        folder = work / str(nodes)
        ranges = generate(quell, folder, nodes)
        commands = {
            "bpmf, positions only": locate(quell, folder, "--method", "bpmf", "--positions-only"),
            "bpmf": locate(quell, folder, "--method", "bpmf"),
            "batch": locate(quell, folder, "--method", "batch"),
        }
        for name, r in alternate(commands, rounds).items():
            covered = "" if r.coverage is None else f"{r.coverage:.1%}"
            cost = f"{r.solver:.3f} | {1e6 * r.solver / ranges:.2f} | {r.peak_bytes / 1e6:.0f}"
            print(f"| {nodes:,} | {ranges:,} | {name} | {cost} | {r.rmse:.3f} | {covered} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help="ceres, scaling (default: both)")
    parser.add_argument("--quell", default="quell")
    parser.add_argument("--ceres", type=Path, metavar="PREFIX")
    parser.add_argument("--nodes", type=int, default=11_300, help="of the snapshot beside Ceres")
    parser.add_argument("--sizes", type=int, nargs="+", default=[3_000, 11_300, 30_000, 100_000])
    parser.add_argument("--rounds", type=int, default=9, help="beside Ceres; the scaling table takes a third")
    args = parser.parse_args()
    tables = set(args.tables or ["ceres", "scaling"])
    if tables - {"ceres", "scaling"}:
        parser.error("the tables are ceres and scaling")
    if "ceres" in tables and args.ceres is None:
        parser.error("the ceres table needs --ceres PREFIX")
    with tempfile.TemporaryDirectory() as work:
        if "ceres" in tables:
            beside_ceres(args.quell, args.ceres, Path(work), args.nodes, args.rounds)
        if "scaling" in tables:
            scaling(args.quell, Path(work), args.sizes, max(args.rounds // 3, 1))


if __name__ == "__main__":
    main()
