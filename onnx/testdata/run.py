"""Checks an ONNX file and runs it in onnxruntime: run.py MODEL IMAGES.

IMAGES holds uint8 pixels, channels last. Prints the outputs as JSON, channels last.
"""

import json
import sys

import numpy as np
import onnxruntime
from onnx.checker import check_model


def main() -> None:
    model, images = sys.argv[1:]
    check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model)
    _, channels, height, width = session.get_inputs()[0].shape
    pixels = np.fromfile(images, np.uint8).reshape(-1, height, width, channels)
    batch = pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255
    result = {"classes": json.loads(session.get_modelmeta().custom_metadata_map["classes"])}
    # One image, then the rest: the batch is free.
    parts = [session.run(None, {"images": part}) for part in (batch[:1], batch[1:])]
    for i, output in enumerate(session.get_outputs()):
        values = np.concatenate([part[i] for part in parts])
        result[output.name] = np.moveaxis(values, 1, -1).ravel().tolist()
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
