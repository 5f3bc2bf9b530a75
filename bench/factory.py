"""Draw a factory-like data set: a line-scan camera over rolled steel strip.

    python bench/factory.py OUT

The images are 1600x400, grey and uncompressed (8 GB in all). One in 51 has a
single small defect. A coil gives 51 images that share a finish and a lighting,
and no coil is in both train/ and test/. OUT/defects.csv says where each defect is.
"""

import argparse
import csv
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WIDTH, HEIGHT = 1600, 400
IMAGES_PER_COIL = 51

Array: TypeAlias = NDArray[np.float32]


def field(rng: np.random.Generator, along: float, across: float) -> Array:
    """Return noise of unit variance, larger than an image, blurred by so many pixels."""
    rows, cols = 1024, 2048
    fy, fx = np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(cols)[None, :]
    blur = np.exp(-2 * np.pi**2 * ((fx * along) ** 2 + (fy * across) ** 2))
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((rows, cols))) * blur)
    return np.asarray(noise / noise.std(), dtype=np.float32)


def crop(rng: np.random.Generator, source: Array) -> Array:
    """Return a random image-sized part of source, turned one of four ways."""
    top, left = rng.integers(source.shape[0] - HEIGHT), rng.integers(source.shape[1] - WIDTH)
    return source[top : top + HEIGHT, left : left + WIDTH][:: rng.choice([-1, 1])] * np.float32(rng.choice([-1, 1]))


def stamp(image: Array, x: float, y: float, length: float, width: float, angle: float, depth: float) -> None:
    """Add an ellipse with soft edges, of the given full extents in pixels."""
    reach = int(max(length, width)) + 2
    rows = slice(max(int(y) - reach, 0), min(int(y) + reach, HEIGHT))
    cols = slice(max(int(x) - reach, 0), min(int(x) + reach, WIDTH))
    dy, dx = np.arange(rows.start, rows.stop)[:, None] - y, np.arange(cols.start, cols.stop)[None, :] - x
    u, v = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    radius = (2 * u / length) ** 2 + (2 * v / width) ** 2
    image[rows, cols] += depth * 0.5 ** np.minimum(radius**2, 60)


def add_defect(rng: np.random.Generator, image: Array) -> tuple[str, int, int]:
    """Draw a pit, a scratch or an inclusion, and return its kind and place."""
    kind = str(rng.choice(["pit", "scratch", "inclusion"]))
    x, y = rng.uniform(10, WIDTH - 10), rng.uniform(10, HEIGHT - 10)
    depth = rng.uniform(30, 70)
    if kind == "pit":
        side = rng.uniform(6, 14)
        stamp(image, x, y, side, side * rng.uniform(0.7, 1), rng.uniform(0, np.pi), -depth)
        stamp(image, x, y + 0.6 * side, side, 0.3 * side, 0, 0.4 * depth)  # the lit rim
    elif kind == "scratch":
        length, width = rng.uniform(30, 100), rng.uniform(2, 3.5)
        stamp(image, x, y, length, width, rng.uniform(0, np.pi), depth * rng.choice([-1, 1]))
    else:
        stamp(image, x, y, rng.uniform(14, 36), rng.uniform(4, 8), rng.normal(0, 0.15), -depth)
    return kind, round(x), round(y)


class Coil:
    """A finish and a lighting."""

    def __init__(self, rng: np.random.Generator, fields: list[Array]) -> None:
        self.fields = fields
        self.level = rng.uniform(105, 165)
        self.strengths = np.array([5, 3.5, 4, 2.5]) * rng.uniform(0.7, 1.3, 4)
        x, y = np.linspace(-1, 1, WIDTH)[None, :], np.linspace(-1, 1, HEIGHT)[:, None]
        light = 1 - rng.uniform(0.05, 0.3) * (x - rng.normal(0, 0.2)) ** 2 - rng.uniform(0, 0.15) * y**2
        light += rng.normal(0, 0.04) * y
        gains = 1 + rng.normal(0, 0.008, (HEIGHT, 1))  # of the camera's sensors
        self.light = np.asarray(light * gains, dtype=np.float32)

    def surface(self, rng: np.random.Generator) -> Array:
        """Return a good surface, with the harmless stains and dust of one."""
        image = np.full((HEIGHT, WIDTH), self.level + rng.normal(0, 4), dtype=np.float32)
        for source, strength in zip(self.fields, self.strengths, strict=True):
            image += np.float32(strength) * crop(rng, source)
        for _ in range(rng.poisson(0.7)):
            length, width = rng.uniform(40, 110), rng.uniform(25, 60)
            x, y = rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)
            stamp(image, x, y, length, width, rng.normal(0, 0.4), -rng.uniform(6, 18))
        for _ in range(rng.poisson(3)):
            side = rng.uniform(1.5, 3)
            stamp(image, rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT), side, side, 0, rng.uniform(-40, 40))
        return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--train", type=int, default=100, help="coils to train on (default: 100)")
    parser.add_argument("--test", type=int, default=150, help="coils to test on (default: 150)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    defects: list[tuple[str, str, int, int]] = []
    for number, (split, coils) in enumerate([("train", args.train), ("test", args.test)]):
        rng = np.random.default_rng([args.seed, number])
        for label in ("good", "bad"):
            (args.out / split / label).mkdir(parents=True)
        bad = set(rng.choice(coils * IMAGES_PER_COIL, coils, replace=False).tolist())
        for coil_number in range(coils):
            if coil_number % 10 == 0:  # rolling marks, grain, mottle and the sensor's noise
                fields = [field(rng, *blur) for blur in [(40, 0.8), (1.5, 1), (60, 25), (0, 0)]]
            coil = Coil(rng, fields)
            for frame in range(IMAGES_PER_COIL):
                image, is_bad = coil.surface(rng), coil_number * IMAGES_PER_COIL + frame in bad
                path = f"{split}/{'bad' if is_bad else 'good'}/{split}{coil_number:03d}_{frame:02d}.tif"
                if is_bad:
                    defects.append((path, *add_defect(rng, image)))
                Image.fromarray(np.clip(image * coil.light + 0.5, 0, 255).astype(np.uint8)).save(args.out / path)
    with (args.out / "defects.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "kind", "x", "y"), *defects])


if __name__ == "__main__":
    main()
