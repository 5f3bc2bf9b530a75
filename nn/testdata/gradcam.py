"""Prints PyTorch's Grad-CAM of each class, for the jobs that explain_test.go describes.

    python gradcam.py DIR    # with bench/ on PYTHONPATH

DIR holds jobs.json, and receives the weights of job i as i.safetensors.
"""

import json
import sys
from pathlib import Path

import torch
from classifiers import logits_of, unsettle
from nanet_torch import NANet, make_classifier
from parity import Json, standardise
from safetensors.torch import save_file
from torch import Tensor, nn


def watch_features(classifier: nn.Module) -> list[Tensor]:
    """Returns a list that ends, after a forward pass, with the last feature map before any pooling."""
    seen: list[Tensor] = []
    features = classifier.get_submodule("layer4" if hasattr(classifier, "layer4") else "features")
    *_, last = features
    if isinstance(last, nn.MaxPool2d):
        last.register_forward_pre_hook(lambda _layer, inputs: seen.append(inputs[0]))
    else:
        features.register_forward_hook(lambda _layer, _inputs, output: seen.append(output))
    return seen


def run(job: Json, path: Path) -> list[float]:
    spec = job["Spec"]
    options = spec["architecture"]
    arguments = options["name"], spec["channels"], len(spec["classes"])
    model = NANet(*arguments, options["width"], options["norm"]) if options["denoiser"] else make_classifier(*arguments)
    images = standardise(job["Batch"], spec)
    unsettle(model, images)
    save_file(model.state_dict(), path)
    seen = watch_features(model.classifier if options["denoiser"] else model)
    maps: list[float] = []
    for logit in logits_of(model.eval(), images[:1])[0]:
        (gradient,) = torch.autograd.grad(logit, seen[-1], retain_graph=True)
        heat = (gradient.mean((2, 3), keepdim=True) * seen[-1]).sum(1).relu()
        maps += (heat / heat.max().clamp(min=1e-30)).flatten().tolist()
    return maps


def main() -> None:
    torch.manual_seed(1)
    folder = Path(sys.argv[1])
    jobs = json.loads((folder / "jobs.json").read_text())
    print(json.dumps([run(job, folder / f"{i}.safetensors") for i, job in enumerate(jobs)]))


if __name__ == "__main__":
    main()
