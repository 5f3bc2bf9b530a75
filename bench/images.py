"""Times image reading beside Pillow and a PyTorch DataLoader, and each image command at scale.

    python bench/images.py DATA SCRATCH [--quell PATH] [--rows decode epoch usual large]

DATA holds images/formats/exif/Portrait_1.jpg, from which every image is made.
SCRATCH keeps them for the next run: 500,000 small files take about 2 GiB of disk.

decode  One file to a 96x96 or 224x224 input, on one thread. Pillow is open and resize
        with BILINEAR; its draft mode decodes at a smaller scale, and less exactly.
epoch   2,000 photographs of 375x500 to batches at 96x96, on every core and with no
        augmentation. The time includes listing the files and starting the workers.
usual   Wall time and peak memory of each command, on 2,000 images in 10 classes.
large   The same on --images in --classes. Both use 32x32 images and the model at
        16x16, so that what grows with the data is not hidden by the arithmetic.
"""

import argparse
import io
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from PIL import Image

ROUNDS = 3
SIDES = (96, 224)
# The size of each photograph, and whether it is progressive.
PHOTOS = {
    "24 MP": ((6000, 4000), False),
    "24 MP, progressive": ((6000, 4000), True),
    "12 MP": ((4032, 3024), False),
    "500x375": ((500, 375), False),
}


def go_test(package: str, work: Path) -> Path:
    binary = work / f"{Path(package).name}.test"
    subprocess.run(["go", "test", "-c", "-o", binary, package], cwd=Path(__file__).parent.parent, check=True)
    return binary


def go_seconds(binary: Path, name: str, repeats: int, env: dict[str, str]) -> float:
    command = [str(binary), "-test.run=^$", f"-test.bench={name}", f"-test.benchtime={repeats}x"]
    said = subprocess.run(command, env={**os.environ, **env}, check=True, capture_output=True, text=True)
    return float(re.findall(r"([\d.]+) ns/op", said.stdout)[0]) / 1e9


def pillow_seconds(path: Path, side: int, repeats: int, draft: bool) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        with Image.open(path) as image:
            if draft:
                image.draft("RGB", (side, side))
            image.resize((side, side), Image.Resampling.BILINEAR)
    return (time.perf_counter() - began) / repeats


def decode(photo: Image.Image, work: Path) -> Iterator[str]:
    yield "| photograph | input | Quell (ms) | Pillow (ms) | speed | Pillow's draft (ms) | speed |"
    yield "|---|---|---|---|---|---|---|"
    binary, path = go_test("./data/picture", work), work / "photo.jpg"
    for name, (size, progressive) in PHOTOS.items():
        # Tiles keep a photograph's detail, which enlarging would lose. They lie off the source's blocks.
        image, tile = Image.new("RGB", size), photo if size[0] > photo.width else photo.reduce(2)
        for x in range(-3, size[0], tile.width):
            for y in range(-3, size[1], tile.height):
                image.paste(tile, (x, y))
        image.save(path, quality=92, progressive=progressive)
        repeats = min(max(10_000_000 // (size[0] * size[1]), 2), 100)
        for side in SIDES:
            env = {"QUELL_IMAGE": str(path), "GOMAXPROCS": "1"}
            rounds = [
                (
                    go_seconds(binary, f"Load/^{side}$", repeats, env),
                    *(pillow_seconds(path, side, repeats, draft) for draft in (False, True)),
                )
                for _ in range(ROUNDS)
            ]
            ours, full, draft = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
            peers = " | ".join(f"{theirs:.1f} | {theirs / ours:.1f}x" for theirs in (full, draft))
            yield f"| {name}, {path.stat().st_size // 1000:,} kB | {side} | {ours:.1f} | {peers} |"


def write_class(label: int, photo: Image.Image, root: Path, size: tuple[int, int], counts: dict[str, int]) -> None:
    """Crops the images of a class near one place. A comment makes each file differ."""
    crops = []
    for shift in range(min(sum(counts.values()), 20)):
        x, y = (label * 97 + shift) % (photo.width - size[0]), (label * 61) % (photo.height - size[1])
        coded = io.BytesIO()
        photo.crop((x, y, x + size[0], y + size[1])).save(coded, "JPEG", quality=90)
        crops.append(coded.getvalue())
    for part, count in counts.items():
        folder = root / part / f"class{label}"
        folder.mkdir(parents=True)
        for i in range(count):
            crop, comment = crops[i % len(crops)], f"{part} {label} {i}".encode().ljust(30)
            (folder / f"{i}.jpg").write_bytes(crop[:2] + b"\xff\xfe\x00\x20" + comment + crop[2:])


def image_set(photo: Image.Image, scratch: Path, images: int, classes: int, size: tuple[int, int]) -> Path:
    """Returns a folder with that many images in train/ and a tenth as many in test/."""
    root = scratch / f"{images}-in-{classes}-of-{size[0]}x{size[1]}"
    if not root.exists():
        unfinished = Path(tempfile.mkdtemp(dir=scratch))
        counts = {"train": images // classes, "test": max(images // classes // 10, 1)}
        with Pool() as pool:
            pool.map(partial(write_class, photo=photo, root=unfinished, size=size, counts=counts), range(classes))
        unfinished.rename(root)
    return root


def epoch(root: Path, work: Path) -> Iterator[str]:
    # Imported late, since a child's peak memory starts at that of this process.
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    yield "| epoch | Quell (s) | DataLoader (s) | speed |\n|---|---|---|---|"
    binary, rounds = go_test("./data", work), []
    transform = transforms.Compose([transforms.Resize((96, 96)), transforms.PILToTensor()])
    for _ in range(ROUNDS):
        env = {"QUELL_IMAGES": str(root), "QUELL_CACHE_DIR": tempfile.mkdtemp(dir=work)}
        times = [go_seconds(binary, "Epoch", 1, env) for _ in range(2)]
        began = time.perf_counter()
        images = datasets.ImageFolder(root / "train", transform)
        loader = DataLoader(images, 32, shuffle=True, num_workers=os.cpu_count() or 1, persistent_workers=True)
        for _ in range(2):
            assert sum(len(labels) for _, labels in loader) == len(images)
            times.append(time.perf_counter() - began)
            began = time.perf_counter()
        rounds.append(times)
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, ours, theirs in zip(("the first", "a later one"), medians[:2], medians[2:], strict=True):
        yield f"| {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x |"


def commands(quell: Path, root: Path, work: Path) -> Iterator[str]:
    yield f"| on {root.name} | seconds | CPU seconds | peak MiB |\n|---|---|---|---|"
    work = Path(tempfile.mkdtemp(dir=work))
    train = "train DATA --size 16 --batch 64 --device cpu --max-steps 10 --out"
    steps = {
        "`train`, 10 steps, decoding every image": f"{train} cold",
        "`train`, 10 steps, from the cache": f"{train} run",
        "`resume`, 10 more steps": "resume run --max-steps 20",
        "`eval` on a tenth as many": "eval run DATA --device cpu",
        "`report` on those": "report run --device cpu",
        "`predict` on those": "predict run TEST",
        "`predict --json` on those": "predict run TEST --json",
    }
    paths = {"DATA": str(root), "TEST": str(root / "test")}
    for name, step in steps.items():
        command, began = [str(quell), *(paths.get(word, word) for word in step.split())], time.perf_counter()
        with open(work / "said", "w") as said:
            env = {**os.environ, "QUELL_CACHE_DIR": str(work / "cache")}
            child = subprocess.Popen(command, cwd=work, env=env, stdout=subprocess.DEVNULL, stderr=said)
            _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit((work / "said").read_text())
        seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
        yield f"| {name} | {seconds:.2f} | {cpu:.2f} | {usage.ru_maxrss // 1024} |"
    shutil.rmtree(work)


def main() -> None:
    rows = ["usual", "large", "decode", "epoch"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--quell", type=Path, default=Path("quell"), help="the binary (default: ./quell)")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--images", type=int, default=500_000)
    parser.add_argument("--classes", type=int, default=1000)
    arguments = parser.parse_args()
    scratch, quell = arguments.scratch.resolve(), arguments.quell.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    photo = Image.open(arguments.data / "images/formats/exif/Portrait_1.jpg").convert("RGB")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        work = Path(folder)
        for row in sorted(arguments.rows, key=rows.index):
            if row == "decode":
                table = decode(photo, work)
            elif row == "epoch":
                table = epoch(image_set(photo.reduce(2), scratch, 2000, 10, (375, 500)), work)
            else:
                images, classes = (2000, 10) if row == "usual" else (arguments.images, arguments.classes)
                table = commands(quell, image_set(photo, scratch, images, classes, (32, 32)), work)
            for line in table:
                print(line, flush=True)
            print()


if __name__ == "__main__":
    main()
