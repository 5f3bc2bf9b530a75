"""Repeats in PyTorch the training that torch_test.go describes, and prints what came of it.

    python parity.py DIR    # with bench/ on PYTHONPATH

DIR holds job.json, and the model files start.safetensors and end.safetensors.
"""

import base64
import json
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from nanet_torch import NANet
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

Json = dict[str, Any]


def read_spec(path: Path) -> Json:
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["quell"])


def load(path: Path) -> NANet:
    spec = read_spec(path)
    options = spec["architecture"]
    model = NANet(options["name"], spec["channels"], len(spec["classes"]), options["width"], options["norm"])
    model.load_state_dict(load_file(path), strict=True)
    return model


def standardise(batch: Json, spec: Json) -> Tensor:
    pixels = torch.frombuffer(bytearray(base64.b64decode(batch["Images"])), dtype=torch.uint8)
    images = pixels.view(-1, spec["height"], spec["width"], spec["channels"]) / 255
    return ((images - torch.tensor(spec["mean"])) / torch.tensor(spec["std"])).permute(0, 3, 1, 2).contiguous()


def make_optimizer(model: NANet, config: Json) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": config["weight_decay"]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    if config["method"] == "sgd":
        return torch.optim.SGD(groups, config["lr"], config["momentum"])
    adam = torch.optim.AdamW if config["method"] == "adamw" else torch.optim.Adam
    return adam(groups, config["lr"], (config["momentum"], config["beta2"]), config["epsilon"], fused=True)


def train(model: NANet, job: Json, spec: Json) -> list[list[float]]:
    config, batches = job["Config"], job["Batches"]
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    optimizer = make_optimizer(model, config)
    cycle = config["schedule"] == "onecycle"
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, config["lr"], len(batches)) if cycle else None
    losses = []
    for batch in batches:
        images = standardise(batch, spec)
        restored, logits = model(images)
        each = F.cross_entropy(logits, torch.tensor(batch["Labels"]), reduction="none")
        entropy, mse = (each * torch.tensor(batch["Weights"])).mean(), F.mse_loss(restored, images)
        optimizer.zero_grad()
        (entropy + job["MSEWeight"] * mse).backward()
        if config["max_norm"]:
            nn.utils.clip_grad_norm_(model.parameters(), config["max_norm"])
        optimizer.step()
        if schedule:
            schedule.step()
        losses.append([entropy.item(), mse.item()])
    return losses


def main() -> None:
    folder = Path(sys.argv[1])
    job, spec = json.loads((folder / "job.json").read_text()), read_spec(folder / "start.safetensors")
    model = load(folder / "start.safetensors")
    losses = train(model, job, spec)
    save_file(model.state_dict(), folder / "torch.safetensors")
    with torch.no_grad():
        restored, logits = load(folder / "end.safetensors").eval()(standardise(job["Batches"][0], spec))
    pixels = (restored.permute(0, 2, 3, 1) * torch.tensor(spec["std"]) + torch.tensor(spec["mean"])).clamp(0, 1)
    result = {"Losses": losses, "Logits": logits.flatten().tolist(), "Restored": pixels.flatten().tolist()}
    print(json.dumps({**result, "Parameters": sum(p.numel() for p in model.parameters())}))


if __name__ == "__main__":
    main()
