"""Runs nanet_torch.py once for each line of flags on standard input, importing PyTorch only once."""

import gc
import shlex
import sys

import nanet_torch
import torch


def main() -> None:
    for line in sys.stdin:
        sys.argv[1:] = shlex.split(line)
        nanet_torch.main()
        torch.compiler.reset()  # or the next batch size would compile to slower, dynamic shapes
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()


if __name__ == "__main__":
    main()
