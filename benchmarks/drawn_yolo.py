"""Train the smallest YOLOv8-seg network on drawn shapes, to have a model that really detects things.

    python benchmarks/drawn_yolo.py shapes.pt

It needs the `yolo` extra and takes minutes on one core. The weights fall under Ultralytics' AGPL: never commit them.
"""

import argparse
import os
import tempfile

import cv2
import numpy as np

NAMES = {0: "ellipse", 1: "rectangle", 2: "triangle"}
TRAINING_SIDE, BATCH = 128, 8


def import_ultralytics():
    """Ultralytics with its telemetry, online checks and self-installing off, and its settings in a scratch folder."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=tempfile.mkdtemp())
    import ultralytics.cfg
    import ultralytics.nn.tasks
    import ultralytics.utils.nms

    return ultralytics


def draw(rng, width, height, count, radii=(10, 28)):
    """An (H, W, 3) picture of up to `count` shapes that do not touch, their (H, W) ids from 1, and their classes."""
    image = cv2.resize(rng.integers(0, 110, (4, 4, 3), np.uint8), (width, height), interpolation=cv2.INTER_LINEAR)
    ids, classes, placed = np.zeros((height, width), np.uint8), [], []
    for _ in range(20 * count):
        radius, centre = rng.uniform(*radii), rng.uniform(0.04, 0.96, 2) * (width, height)
        if len(placed) == count or any(np.hypot(*(centre - other)) < radius + reach for other, reach in placed):
            continue
        kind = int(rng.integers(len(NAMES)))
        angles = np.linspace(0, 2 * np.pi, (48, 4, 3)[kind], endpoint=False) + np.pi / 4
        outline = (np.cos(angles) + 1j * rng.uniform(0.7, 1) * np.sin(angles)) * np.exp(1j * rng.uniform(0, 7))
        points = np.rint(np.column_stack([outline.real, outline.imag]) * radius + centre).astype(np.int32)
        placed.append((centre, radius))
        classes.append(kind)
        cv2.fillPoly(image, [points], rng.integers(120, 256, 3).tolist())
        cv2.fillPoly(ids, [points], len(classes))
    return image, ids, classes


def _batch(rng):
    import torch

    images, masks, rows = [], [], []
    for index in range(BATCH):
        image, ids, classes = draw(rng, TRAINING_SIDE, TRAINING_SIDE, 5)
        images.append(image)
        masks.append(ids)
        for number, kind in enumerate(classes, 1):
            x, y, width, height = np.array(cv2.boundingRect((ids == number).view(np.uint8))) / TRAINING_SIDE
            rows.append((index, kind, x + width / 2, y + height / 2, width, height))
    table = torch.tensor(rows, dtype=torch.float32)
    return {
        "img": torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255,
        "masks": torch.from_numpy(np.stack(masks)[:, 2::4, 2::4].copy()).float(),
        "batch_idx": table[:, 0],
        "cls": table[:, 1:2],
        "bboxes": table[:, 2:],
    }


def save(network, path, side):
    """Write a checkpoint as Ultralytics' trainer does."""
    import torch

    network.criterion = None
    network.args = {"task": "segment", "imgsz": side}
    torch.save({"model": network.eval(), "train_args": network.args}, path)


def train(path, steps):
    ultralytics = import_ultralytics()
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = ultralytics.nn.tasks.SegmentationModel("yolov8n-seg.yaml", nc=len(NAMES), verbose=False)
    network.names, network.args = NAMES, ultralytics.cfg.get_cfg()
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW([weight for weight in network.parameters() if weight.requires_grad])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    rng = np.random.default_rng(0)
    for step in range(steps):
        loss = network.loss(_batch(rng))[0].sum()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step} of {steps}: loss {loss.item() / BATCH:.2f}", flush=True)
    save(network.to(memory_format=torch.contiguous_format), path, 320)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--steps", type=int, default=700)
    arguments = parser.parse_args()
    train(arguments.path, arguments.steps)
