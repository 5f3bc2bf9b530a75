"""Times support vector machines beside scikit-learn and scikit-learn-intelex.

    python bench/svm.py DATA [--quell PATH] [--rows fit-letter memory ...]

DATA holds tables/calhousing, tables/cpusmall and tables/letter. Every fit has C 10,
gamma 1/features and epsilon 0.1 on standardised data, and holds out row mod 5 = 4,
unless its name says otherwise. Quell's fits and predictions are timed as whole commands, from
file to file; the peers' as one call, without imports, reading or scaling. Kernel matrices
and neighbour graphs are one call on every side, in float32 where a peer can. The sides
take turns, and a row shows the medians. The memory row runs Quell alone, at C 1.
"""

import argparse
import io
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.neighbors
import sklearn.svm
import sklearnex.neighbors
import sklearnex.svm
from harness import alternate, print_header, run, timed
from sklearn import datasets
from sklearn.metrics import accuracy_score, r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

Data = tuple[np.ndarray, np.ndarray]


def read_csv(path: Path) -> Data:
    table = pd.read_csv(path)
    return table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()


def read_libsvm(path: Path) -> Data:
    x, y = datasets.load_svmlight_file(str(path))
    return x.toarray(), y


def wide(_: Path) -> Data:
    x, y = datasets.make_classification(10_000, 300, n_informative=30, n_redundant=200, n_classes=4, random_state=0)
    return x.round(3), np.array(list("abcd"))[y]


def large(_: Path) -> Data:
    x, y = datasets.make_friedman1(250_000, 10, noise=1, random_state=0)
    return x.round(6), y.round(6)


TABLES: dict[str, Callable[[Path], Data]] = {
    "calhousing": lambda data: read_csv(data / "tables/calhousing/calhousing.csv.gz"),
    "cpusmall": lambda data: read_libsvm(data / "tables/cpusmall/cpusmall.libsvm.gz"),
    "letter": lambda data: read_csv(data / "tables/letter/letter.csv.gz"),
    "wide": wide,
    "large": large,
}
DEFAULT_ROWS = [
    *(f"fit-{name}" for name in ("calhousing", "cpusmall", "letter", "wide")),
    *(f"predict-{name}" for name in ("calhousing", "letter")),
    *(f"{task}-{name}" for task in ("kernel", "neighbours") for name in ("letter", "wide")),
    "memory",
]
OTHER_ROWS = ["fit-cpusmall-C100", "predict-cpusmall", "predict-wide", "neighbours-calhousing"]
# Prints a command's peak memory in KiB. A child starts with its parent's, so this one is small.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass
class Bench:
    quell: str
    device: str
    rounds: int
    scratch: Path

    def line(self, name: str, sides: list[Callable[[], float]], note: Callable[[], str] = str) -> str:
        """Runs Quell, scikit-learn and perhaps intelex in turns."""
        ours, *peers = map(statistics.median, alternate(sides, self.rounds))
        cells = [f"{seconds:.3f}" for seconds in (ours, *peers)] + [""] * (2 - len(peers))
        return f"| {name} | {' | '.join(cells)} | {peers[0] / ours:.1f}x | {min(peers) / ours:.1f}x | {note()} |"

    def command(self, *arguments: str, through: tuple[str, ...] = ()) -> str:
        return run(*through, self.quell, *arguments, "--device", self.device, cwd=self.scratch)

    def machine_row(self, name: str, x: np.ndarray, y: np.ndarray, cost: float) -> str:
        held, regression = np.arange(len(x)) % 5 == 4, y.dtype.kind in "fi"
        table = pd.DataFrame(x).add_prefix("x").assign(y=y)
        table[~held].to_csv(self.scratch / "train.csv", index=False)
        table[held].to_csv(self.scratch / "test.csv", index=False)
        gamma, score = 1 / x.shape[1], r2_score if regression else accuracy_score
        flags = ["--target", "y", "--c", str(cost), "--gamma", str(gamma), "--out", "model"]
        fit = partial(self.command, "fit", "svr" if regression else "svm", "train.csv", *flags)
        predict = partial(self.command, "predict", "model", "test.csv")

        def our_score() -> float:
            return score(y[held], pd.read_csv(io.StringIO(predict()))["y"])

        if name == "memory":
            began, peak = time.perf_counter(), int(fit(through=(sys.executable, "-c", PEAK)).split()[-1]) << 10
            cells = f"{time.perf_counter() - began:.3f} | | | | | peak {peak / 1e6:.0f} MB, score {our_score():.4f}"
            return f"| fit {np.sum(~held):,} rows | {cells} |"
        x = StandardScaler().fit(x[~held]).transform(x)
        goal = (y - y[~held].mean()) / y[~held].std() if regression else np.unique(y, return_inverse=True)[1]
        peers = [(svm.SVR if regression else svm.SVC)(C=cost, gamma=gamma) for svm in (sklearn.svm, sklearnex.svm)]
        sides: list[Callable[[], object]] = [fit, *(partial(peer.fit, x[~held], goal[~held]) for peer in peers)]
        if name.startswith("predict"):
            for side in sides:
                side()
            sides = [predict, *(partial(peer.predict, x[held]) for peer in peers)]

        def scores() -> str:
            theirs = (score(goal[held], peer.predict(x[held])) for peer in peers)
            return "score " + " / ".join(f"{value:.4f}" for value in (our_score(), *theirs))

        return self.line(name, [partial(timed, side) for side in sides], scores)

    def pairwise_row(self, name: str, x: np.ndarray) -> str:
        task, program = name.split("-")[0], self.scratch / "pairwise"
        x = StandardScaler().fit_transform(x[:8000] if task == "kernel" else x)
        x.tofile(self.scratch / "points")
        run("go", "build", "-o", program, "./pairwise", cwd=Path(__file__).parent)
        command = [str(program), task, self.device, str(self.scratch / "points"), str(x.shape[1])]
        single = np.ascontiguousarray(x, np.float32)

        def graph(search: type[sklearn.neighbors.NearestNeighbors]) -> object:
            return search(n_neighbors=10, n_jobs=-1).fit(single).kneighbors()

        peers: list[Callable[[], object]] = [partial(rbf_kernel, single)]
        if task == "neighbours":
            peers = [partial(graph, module.NearestNeighbors) for module in (sklearn.neighbors, sklearnex.neighbors)]
        for peer in peers:
            peer()
        sides: list[Callable[[], float]] = [lambda: float(run(*command))]
        return self.line(name, sides + [partial(timed, peer) for peer in peers], lambda: "{:,} x {}".format(*x.shape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quell", type=Path, default=Path("quell"), help="the binary (default: ./quell)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", nargs="+", choices=DEFAULT_ROWS + OTHER_ROWS, default=DEFAULT_ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=int, help="use only this many rows of each table")
    arguments = parser.parse_args()
    seconds = [f"{side} (s)" for side in ("Quell", "scikit-learn", "intelex")]
    print_header("task", *seconds, "over scikit-learn", "over the faster", "notes")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(str(arguments.quell.resolve()), arguments.device, arguments.rounds, Path(folder))
        for name in arguments.rows:
            task, table, *cost = ["fit", "large", "C1"] if name == "memory" else name.split("-")
            x, y = (part[: arguments.limit] for part in TABLES[table](arguments.data))
            if task in ("fit", "predict"):
                print(bench.machine_row(name, x, y, float(cost[0][1:]) if cost else 10), flush=True)
            else:
                print(bench.pairwise_row(name, x), flush=True)


if __name__ == "__main__":
    main()
