"""Times Quell and PyTorch in alternation, and prints a Markdown table of the ratios.

    python compare.py --quell build/quell                     # every CPU row
    python compare.py --quell build/quell 'small*' 'odd-*'    # some rows
    python compare.py --device cuda 'eager-*'

In each round both sides run the same work, taking turns to go first, and each reports its own time
for a step. A row shows the medians over the rounds, and the least and greatest of the rounds' ratios.
Memory is the peak resident set of the whole process on a CPU, and each side's own count on a GPU.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
AVX2_ONLY = {
    "QUELL_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Row:
    name: str
    flags: str  # that both sides understand
    steps: int
    precision: str = "fp32"  # PyTorch's; Quell answers tf32 with fp32
    avx2: bool = False
    compiled: bool = False


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_bytes: int


class RunError(Exception):
    """One side gave no result."""


def cpu_rows() -> list[Row]:
    paper, small = Row("paper", "--preset paper --batch 8", 2), Row("small", "--preset small --batch 8", 50)
    return [
        paper,
        replace(paper, name="paper-bf16", precision="bf16"),
        Row("paper-norm", "--preset paper --batch 8 --norm batch", 2),
        small,
        replace(small, name="small-bf16", precision="bf16"),
        Row("infer-paper-b1", "--preset paper --batch 1 --inference", 10),
        Row("infer-paper-b32", "--preset paper --batch 32 --inference", 2),
        Row("infer-small-b1", "--preset small --batch 1 --inference", 500),
        Row("infer-small-b32", "--preset small --batch 32 --inference", 50),
        replace(paper, name="avx2-paper", avx2=True),
        replace(small, name="avx2-small", avx2=True),
        Row("odd-paper", "--preset paper --batch 5 --size 151 --width 40", 3),
        Row("odd-paper-bf16", "--preset paper --batch 3 --size 187 --width 48", 3, "bf16"),
        Row("odd-paper-norm", "--preset paper --batch 7 --size 99 --width 21 --norm batch", 5),
        Row("odd-small", "--preset small --batch 13 --size 75 --width 12", 20),
        Row("odd-small-plain", "--preset small --batch 3 --size 131 --width 5 --norm none", 30),
        Row("odd-infer", "--preset small --batch 7 --size 117 --width 20 --inference", 30),
        Row("odd-infer-paper-b1", "--preset paper --batch 1 --size 100 --width 24 --inference", 100),
        *classifier_rows(),
    ]


def classifier_rows() -> list[Row]:
    rows = []
    for preset, steps in {"alexnet": 6, "vgg16": 2, "resnet18": 6, "resnet50": 4, "mobilenetv2": 8}.items():
        flags = f"--preset {preset}"
        rows += [
            Row(preset, f"{flags} --batch 8", steps),
            Row(f"{preset}-bf16", f"{flags} --batch 8", steps, "bf16"),
            Row(f"{preset}-odd", f"{flags} --batch 13 --size 139", steps, "bf16"),
            Row(f"{preset}-denoiser", f"{flags} --batch 8 --size 96 --denoiser", 2 * steps, "bf16"),
            Row(f"{preset}-avx2", f"{flags} --batch 8", steps, avx2=True),
            Row(f"{preset}-infer-b1", f"{flags} --batch 1 --inference", 10 * steps),
            Row(f"{preset}-infer-b32", f"{flags} --batch 32 --inference", steps),
        ]
    return rows


def gpu_rows() -> list[Row]:
    steps = {("paper", 8): 30, ("paper", 64): 10, ("small", 8): 200, ("small", 64): 100}
    return [
        Row(
            f"{mode}-{preset}-{precision}-b{batch}",
            f"--preset {preset} --batch {batch}",
            steps[preset, batch],
            precision,
            compiled=mode == "compiled",
        )
        for mode in ("eager", "compiled")
        for precision in ("bf16", "tf32", "fp32")
        for preset, batch in steps
    ] + [
        Row("eager-odd-paper", "--preset paper --batch 5 --size 151 --width 40", 30, "bf16"),
        Row("eager-odd-paper-norm", "--preset paper --batch 13 --size 250 --width 48 --norm batch", 30, "bf16"),
        Row("eager-odd-small", "--preset small --batch 37 --size 131 --width 12", 100, "bf16"),
        Row("eager-infer-paper-b1", "--preset paper --batch 1 --inference", 100, "bf16"),
        Row("eager-infer-paper-b32", "--preset paper --batch 32 --inference", 30, "bf16"),
    ]


def read_result(process: "subprocess.Popen[str]") -> Result:
    """Reads a process's output up to the end of its next JSON object."""
    assert process.stdout
    text = ""
    for line in process.stdout:
        if text or line.startswith("{"):
            text += line
            try:
                report = json.loads(text)
            except json.JSONDecodeError:
                continue
            return Result(report["seconds_per_step"], report["peak_bytes"])
    raise RunError(f"exit status {process.wait()}")


def run_once(command: list[str], row: Row, on_cpu: bool) -> Result:
    environment = {**os.environ, **(AVX2_ONLY if row.avx2 else {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        result = read_result(process)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RunError(f"exit status {process.returncode}")
    return replace(result, peak_bytes=usage.ru_maxrss * 1024) if on_cpu else result


class Sides:
    """Runs either side. On a GPU, one PyTorch process serves all rows, since starting one takes seconds."""

    def __init__(self, quell: str, python: str, device: str) -> None:
        self.binary, self.python, self.device = quell, python, device
        self.server: subprocess.Popen[str] | None = None

    def flags(self, row: Row, precision: str) -> list[str]:
        return [*row.flags.split(), "--steps", str(row.steps), "--precision", precision, "--device", self.device]

    def quell(self, row: Row) -> Result:
        flags = self.flags(row, row.precision.replace("tf32", "fp32"))
        return run_once([self.binary, "bench", "--json", *flags], row, self.device == "cpu")

    def pytorch(self, row: Row) -> Result:
        flags = self.flags(row, row.precision) + ["--compile"] * row.compiled
        if self.device == "cpu":
            return run_once([self.python, str(HERE / "nanet_torch.py"), *flags], row, on_cpu=True)
        if self.server is None or self.server.poll() is not None:
            command = [self.python, "-u", str(HERE / "torch_server.py")]
            self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(shlex.join(flags), file=self.server.stdin, flush=True)
        return read_result(self.server)

    def close(self) -> None:
        if self.server is not None:
            self.server.communicate()


def alternate(sides: dict[str, Callable[[Row], Result]], row: Row, rounds: int) -> list[list[Result]]:
    """Returns each side's results, round by round."""
    results: dict[str, list[Result]] = {name: [] for name in sides}
    for index in range(rounds):
        for name in list(sides)[:: -1 if index % 2 else 1]:
            try:
                results[name].append(sides[name](row))
            except (RunError, OSError) as error:
                raise RunError(f"{name} failed: {error}") from error
            print(f"{row.name}, round {index + 1}: {name} {results[name][-1].seconds:.6f} s", file=sys.stderr)
    return list(results.values())


def summarise(ours: list[Result], theirs: list[Result]) -> list[str]:
    ratios = [peer.seconds / quell.seconds for quell, peer in zip(ours, theirs)]
    times = [median(result.seconds for result in side) for side in (ours, theirs)]
    peaks = [max(result.peak_bytes for result in side) for side in (ours, theirs)]
    return [
        *(f"{1000 * seconds:.2f}" for seconds in times),
        f"{median(ratios):.2f}x",
        f"{min(ratios):.2f}-{max(ratios):.2f}" if len(ratios) > 1 else "one round",
        *(f"{peak / 2**20:.0f}" for peak in peaks),
        f"{peaks[0] / peaks[1]:.2f}x",
    ]


def print_cells(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of rows, with * as a wildcard")
    parser.add_argument("--quell", default="quell", help="the binary")
    parser.add_argument("--python", default=sys.executable, help="a Python with PyTorch and torchvision")
    parser.add_argument("--device", default="cpu", help="cpu or cuda[:N]")
    parser.add_argument("--compile", action="store_true", help="use torch.compile in every row")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    rows = cpu_rows() if args.device == "cpu" else gpu_rows()
    rows = [replace(row, compiled=row.compiled or args.compile) for row in rows]
    for pattern in args.patterns:
        if not any(fnmatch(row.name, pattern) for row in rows):
            parser.error(f"no row matches {pattern}; choose from {', '.join(row.name for row in rows)}")

    columns = ["row", "flags", "Quell ms", "PyTorch ms", "speed-up", "range", "Quell MiB", "PyTorch MiB", "memory"]
    print_cells(*columns)
    print_cells("---", "---", *["---:"] * (len(columns) - 2))
    sides, failed = Sides(args.quell, args.python, args.device), False
    for row in rows:
        if any(fnmatch(row.name, pattern) for pattern in args.patterns):
            try:
                cells = summarise(*alternate({"Quell": sides.quell, "PyTorch": sides.pytorch}, row, args.rounds))
            except RunError as error:
                cells, failed = [str(error)], True
            print_cells(row.name, f"`{row.flags}`", *cells)
    sides.close()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
