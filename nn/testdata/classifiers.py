"""Runs in torchvision the jobs that classifiers_test.go describes, and prints what came of them.

    python classifiers.py DIR    # with bench/ on PYTHONPATH

DIR holds jobs.json, and receives the first weights of job i as i.safetensors.
"""

import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from nanet_torch import NANet, make_classifier
from parity import Json, standardise
from safetensors.torch import save_file
from torch import Tensor, nn

SAMPLE = 1 << 14  # values of a tensor that stand for its distribution


def logits_of(model: nn.Module, images: Tensor) -> Tensor:
    return model(images)[1] if isinstance(model, NANet) else model(images)


@torch.no_grad()
def unsettle(model: nn.Module, images: Tensor) -> None:
    """Gives each batch norm a scale, a shift and statistics of its own, so that some values pass 6."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.weight.uniform_(0.2, 0.6)
        norm.weight[0] = 4
        norm.bias.uniform_(0.2, 1)
        norm.momentum = 1
    if norms:
        model(images)
    for norm in norms:
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(1, 1.5))
        norm.momentum = 0.1


def run(job: Json, path: Path) -> Json:
    spec, batch = job["Spec"], job["Batch"]
    options = spec["architecture"]
    arguments = options["name"], spec["channels"], len(spec["classes"])
    model = NANet(*arguments, options["width"], options["norm"]) if options["denoiser"] else make_classifier(*arguments)
    heads = {name: p.detach().flatten()[:SAMPLE] for name, p in model.named_parameters()}
    sizes = {name: head.square().mean().sqrt().item() for name, head in heads.items()}
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    images = standardise(batch, spec)
    unsettle(model, images)
    save_file(model.state_dict(), path)
    with torch.no_grad():
        logits = logits_of(model.eval(), images)
    optimizer, losses = torch.optim.SGD(model.train().parameters(), job["Rate"]), []
    for step in range(job["Steps"]):
        loss = F.cross_entropy(logits_of(model, images), torch.tensor(batch["Labels"]))
        losses.append(loss.item())
        if step + 1 < job["Steps"]:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return {"Sizes": sizes, "Logits": logits.flatten().tolist(), "Losses": losses}


def main() -> None:
    torch.manual_seed(1)
    folder = Path(sys.argv[1])
    jobs = json.loads((folder / "jobs.json").read_text())
    print(json.dumps([run(job, folder / f"{i}.safetensors") for i, job in enumerate(jobs)]))


if __name__ == "__main__":
    main()
