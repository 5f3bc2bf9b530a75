"""Scores and times `quell fit semisup` beside scikit-learn, and prints a Markdown table.

    python few_labels.py DATA --quell build/quell                 # every set, on all its splits
    python few_labels.py DATA --quell build/quell 'digit1-*' --splits 2

DATA holds tables/SET/SET.csv[.gz], whose column `label` is the truth, and tables/SET/splits-N.csv, whose
columns `split` and `row` list the N labelled rows of each split. A row of the output is named SET-N.

Errors are means over the splits, on the rows without a label. Seconds are medians, with the three sides
taking turns on each split. Quell's are those of two whole commands, `fit` and `predict`, files included;
the peers' are those of fitting and predicting on arrays in memory. The SVM sees only the labelled rows,
and searches C and gamma by cross-validation where each class has two labels or more.
"""

import argparse
import io
import tempfile
import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
from harness import print_header, print_row, run
from sklearn.model_selection import GridSearchCV
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

UNLABELLED = -1

# Takes the rows and their labels; returns each row's class, and the seconds that it took.
Method = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]


def quell(binary: str, folder: Path, x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    table, model = folder / "table.csv", folder / "model"
    frame = pd.DataFrame(x).add_prefix("x")
    frame["label"] = ["" if label == UNLABELLED else str(label) for label in labels]
    frame.to_csv(table, index=False)
    model.unlink(missing_ok=True)
    start = time.perf_counter()
    run(binary, "fit", "semisup", str(table), "--target", "label", "--out", str(model))
    output = run(binary, "predict", str(model), str(table))
    seconds = time.perf_counter() - start
    return pd.read_csv(io.StringIO(output))["label"].to_numpy(), seconds


def spreading(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    fitted = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9, max_iter=300).fit(x, labels)
    return fitted.transduction_, time.perf_counter() - start


def svm(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    known = labels != UNLABELLED
    gamma = 1 / x.var(axis=0).sum()
    model = SVC(C=10, gamma=gamma)
    folds = min(5, np.bincount(labels[known]).min())
    if folds > 1:
        model = GridSearchCV(model, {"C": np.logspace(-1, 3, 5), "gamma": gamma * np.logspace(-2, 1, 4)}, cv=folds)
    return model.fit(x[known], labels[known]).predict(x), time.perf_counter() - start


def score(splits_file: Path, most: int | None, methods: list[Method]) -> list[str]:
    frame = pd.read_csv(next(splits_file.parent.glob(splits_file.parent.name + ".csv*")))
    truth = np.unique(frame.pop("label"), return_inverse=True)[1]
    x = frame.to_numpy(float)
    splits = [group["row"].to_numpy() for _, group in pd.read_csv(splits_file).groupby("split")][:most]
    errors: list[list[float]] = [[] for _ in methods]
    times: list[list[float]] = [[] for _ in methods]
    for turn, rows in enumerate(splits):
        labels = np.full(len(truth), UNLABELLED)
        labels[rows] = truth[rows]
        for index in np.roll(np.arange(len(methods)), turn):
            predicted, seconds = methods[index](x, labels)
            errors[index].append(float(np.mean((predicted != truth)[labels == UNLABELLED])))
            times[index].append(seconds)
    return [str(len(splits)), *(f"{100 * mean(e):.2f}" for e in errors), *(f"{median(t):.2f}" for t in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds tables/")
    parser.add_argument("rows", nargs="*", default=["*"], help="patterns of the rows to run")
    parser.add_argument("--quell", default="quell", help="the binary")
    parser.add_argument("--splits", type=int, help="run only this many splits of each set")
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")

    found = {f"{f.parent.name}-{f.stem.removeprefix('splits-')}": f for f in args.data.glob("tables/*/splits-*.csv")}
    chosen = sorted(name for name in found if any(fnmatch(name, pattern) for pattern in args.rows))
    if not chosen:
        raise SystemExit(f"no row matches; {args.data} has: {', '.join(sorted(found)) or 'none'}")
    sides = ["Quell", "LabelSpreading", "SVM"]
    print_header("set-labels", "splits", *(f"{side}, {unit}" for unit in ("error %", "s") for side in sides))
    with tempfile.TemporaryDirectory() as folder:
        methods: list[Method] = [partial(quell, args.quell, Path(folder)), spreading, svm]
        for name in chosen:
            print_row(name, *score(found[name], args.splits, methods))


if __name__ == "__main__":
    main()
