"""Times tuning beside scikit-learn's GridSearchCV, and reading beside pandas.

    python bench/tables.py DATA [--quell PATH] [--rows slump enb read-short ...]

DATA holds tables/enb, tables/slump and tables/heart_scale. A tuning row holds out
row mod 5 = 0 to 4 in turn; R2 is over all held-out predictions, and the time is
the sum of the five fits. Quell's is that of the whole command, its own validation
included, and scikit-learn's that of GridSearchCV.fit on every core, without its
imports. Both standardise inside each fold.
"""

import argparse
import io
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import alternate, print_header, run, timed
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

FOLDS = 5
GRID = {"regressor__svr__C": np.logspace(-1, 3, 5), "regressor__svr__gamma": np.logspace(-3, 0, 7)}

# A table, and how many of its last columns are targets.
Problem = tuple[pd.DataFrame, int]


def frame(x: np.ndarray, y: np.ndarray) -> Problem:
    y = y.reshape(len(x), -1)
    names = [f"x{i}" for i in range(x.shape[1])] + [f"y{i}" for i in range(y.shape[1])]
    return pd.DataFrame(np.hstack([x, y]), columns=names), y.shape[1]


def column_of(x: np.ndarray, target: int) -> Problem:
    return frame(np.delete(x, target, axis=1), x[:, target])


def heart(data: Path) -> np.ndarray:
    return np.asarray(datasets.load_svmlight_file(str(data / "tables/heart_scale/heart_scale.libsvm"))[0].toarray())


PROBLEMS: dict[str, Callable[[Path], Problem]] = {
    "slump": lambda data: (pd.read_csv(data / "tables/slump/slump.csv"), 3),
    "enb": lambda data: (pd.read_csv(data / "tables/enb/enb.csv"), 2),
    "friedman3": lambda _: frame(*datasets.make_friedman3(300, noise=0.1, random_state=1)),
    "wine-alcohol": lambda _: column_of(datasets.load_wine().data, 0),
    "wine-ash": lambda _: column_of(datasets.load_wine().data, 2),
    "wine-magnesium": lambda _: column_of(datasets.load_wine().data, 4),
    "wine-colour": lambda _: column_of(datasets.load_wine().data, 9),
    "wine-proline": lambda _: column_of(datasets.load_wine().data, 12),
    "cancer": lambda _: column_of(datasets.load_breast_cancer().data[:400], 4),
    "iris": lambda _: column_of(datasets.load_iris().data, 1),
    "wine-malic": lambda _: column_of(datasets.load_wine().data, 1),
    "wine-phenols": lambda _: column_of(datasets.load_wine().data, 5),
    "wine-hue": lambda _: column_of(datasets.load_wine().data, 10),
    "iris-petal": lambda _: column_of(datasets.load_iris().data, 3),
    "cancer-symmetry": lambda _: column_of(datasets.load_breast_cancer().data[:250], 8),
    "diabetes-pressure": lambda _: column_of(datasets.load_diabetes().data[:200], 3),
    "digits-pixel": lambda _: column_of(datasets.load_digits().data[:250], 36),
    "heart-rate": lambda data: column_of(heart(data), 7),
    "heart-age": lambda data: column_of(heart(data), 0),
    "sparse": lambda _: frame(*datasets.make_sparse_uncorrelated(120, random_state=1)),
    "low-rank": lambda _: frame(*datasets.make_regression(150, 20, effective_rank=5, noise=5, random_state=1)),
    "swiss-roll": lambda _: frame(*datasets.make_swiss_roll(200, noise=1.5, random_state=1)),
}
# How each reading row's file is written.
FILES = {"read-short": "%.4f", "read-long": "%.17g"}


def grid_search(train: pd.DataFrame, test: pd.DataFrame, targets: int, jobs: int = -1) -> tuple[np.ndarray, float]:
    """Returns the predictions for test, and the seconds of fitting."""
    x, y = train.to_numpy()[:, :-targets], train.to_numpy()[:, -targets:]
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR(epsilon=0.1)), transformer=StandardScaler())
    folds = KFold(FOLDS, shuffle=True, random_state=0)
    began = time.perf_counter()
    fits = [
        GridSearchCV(model, GRID, cv=folds, scoring="neg_mean_squared_error", n_jobs=jobs).fit(x, column)
        for column in y.T
    ]
    seconds = time.perf_counter() - began
    return np.column_stack([fit.predict(test.to_numpy()[:, :-targets]) for fit in fits]), seconds


def anneal(
    quell: str, train: pd.DataFrame, test: pd.DataFrame, targets: int, scratch: Path, seed: int
) -> tuple[np.ndarray, float]:
    train.to_csv(scratch / "train.csv", index=False)
    test.to_csv(scratch / "test.csv", index=False)
    names = ",".join(train.columns[-targets:])
    command = [quell, "fit", "svr", "train.csv", "--target", names, "--out", "model", "--device", "cpu"]
    seconds = timed(lambda: run(*command, "--seed", str(seed), cwd=scratch))
    return pd.read_csv(io.StringIO(run(quell, "predict", "model", "test.csv", cwd=scratch))).to_numpy(), seconds


def tuning_row(name: str, problem: Problem, quell: str, scratch: Path, seed: int) -> str:
    table, targets = problem
    truth = table.to_numpy()[:, -targets:]
    predicted, seconds = np.zeros((2, *truth.shape)), np.zeros(2)
    grid_search(table[:20], table[:1], targets)  # starts the worker processes
    for fold in range(FOLDS):
        held = np.arange(len(table)) % FOLDS == fold
        runs = (
            anneal(quell, table[~held], table[held], targets, scratch, seed),
            grid_search(table[~held], table[held], targets),
        )
        for side, (values, took) in enumerate(runs):
            predicted[side, held] = values
            seconds[side] += took
    scores = [", ".join(f"{r2:.3f}" for r2 in r2_score(truth, side, multioutput="raw_values")) for side in predicted]
    ours, theirs = seconds
    return f"| tune {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x | {scores[0]} | {scores[1]} |"


def reading_row(name: str, rows: int, scratch: Path) -> str:
    path, reader = scratch / "read.csv", scratch / "table.test"
    values = np.random.default_rng(0).normal(0, 100, (rows, 10))
    np.savetxt(path, values, FILES[name], ",", header=",".join(f"x{i}" for i in range(10)), comments="")
    run("go", "test", "-c", "-o", reader, "./data/table", cwd=Path(__file__).parent.parent)

    def ours() -> float:
        said = run(reader, "-test.run=^$", "-test.bench=Read", "-test.benchtime=1x", env={"QUELL_TABLE": str(path)})
        return float(re.findall(r"([\d.]+) ns/op", said)[0]) / 1e9

    quell, pandas = map(statistics.median, alternate([ours, lambda: timed(lambda: pd.read_csv(path))], 3))
    return f"| read {rows:,} x 10 as `{FILES[name]}` | {quell:.2f} | {pandas:.2f} | {pandas / quell:.1f}x | | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quell", type=Path, default=Path("quell"), help="the binary (default: ./quell)")
    parser.add_argument("--rows", nargs="+", choices=[*PROBLEMS, *FILES], default=["slump", "enb", "friedman3", *FILES])
    parser.add_argument("--read-rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0, help="of annealing")
    arguments = parser.parse_args()
    print_header("task", "Quell (s)", "peer (s)", "speed", "Quell R2", "peer R2")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.rows:
            if name in FILES:
                row = reading_row(name, arguments.read_rows, Path(folder))
            else:
                problem = PROBLEMS[name](arguments.data)
                row = tuning_row(name, problem, str(arguments.quell.resolve()), Path(folder), arguments.seed)
            print(row, flush=True)


if __name__ == "__main__":
    main()
