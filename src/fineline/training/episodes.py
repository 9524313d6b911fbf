"""Episodes: an object in an encoded scene, and the prompts that the simulated user has given for it so far.

Every prompt of an episode is trained on, so no forward pass is spent only to make the next one's input.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fineline.geometry import Prompt
from fineline.models.tokens import CERTAIN
from fineline.training.habits import Request, choose_line_aspect, spoil
from fineline.training.loop import Teacher, on_device

SCENES_PER_SIDE = 300
"""Scenes are kept, with their features, and each serves several episodes."""
TEACHER_CLICKS = 6
TEACHER_SHARE, START_SHARE = 0.22, 0.06
"""How many episodes are about one of SAM's own masks, and how many start from a spoiled label."""


@dataclass(frozen=True)
class Target:
    coverage: Tensor
    """(S, S) uint8, on the device."""
    bits: np.ndarray
    is_exact: bool
    """SAM's own masks teach what a part is, but not where its edge lies."""


@dataclass(frozen=True)
class EncodedScene:
    pixels: np.ndarray
    image: Tensor
    features: tuple[Tensor, ...]
    objects: list[Target]
    parts: list[Target]


@dataclass
class Episode:
    scene: EncodedScene
    target: Target
    line_aspect: float
    prompts: list[Prompt] = field(default_factory=list)
    previous: Tensor | None = None
    """The last logits (256, 256)."""
    predicted: np.ndarray | None = None

    def request(self, seed: int) -> Request:
        return Request(self.target.bits, self.predicted, self.line_aspect, seed)


class Episodes:
    """Makes new episodes, from a store of scenes that `refresh` keeps renewing."""

    def __init__(self, scenes: Iterator[tuple[Tensor, Tensor]], teacher: Teacher, random: np.random.Generator) -> None:
        self.scenes, self.teacher, self.random = scenes, teacher, random
        self.store: dict[int, deque[EncodedScene]] = defaultdict(lambda: deque(maxlen=SCENES_PER_SIDE))

    def refresh(self, count: int) -> None:
        device = self.teacher.device
        drawn = [next(self.scenes) for _ in range(count)]
        images = [on_device(image, device) for image, _ in drawn]
        encoded = self.teacher.encode(images)
        parts = [self._parts(features, len(image)) for features, image in zip(encoded, images, strict=True)]
        for (pixels, masks), image, features, fetch in zip(drawn, images, encoded, parts, strict=True):
            bits = np.packbits(masks.numpy() > 127, -1)
            objects = [Target(mask, row, True) for mask, row in zip(on_device(masks, device), bits, strict=True)]
            own = tuple(part.clone() for part in features)
            self.store[len(image)].append(EncodedScene(pixels.numpy().copy(), image, own, objects, fetch(bits)))

    def new(self, side: int) -> Episode:
        random = self.random
        while not self.store[side]:
            self.refresh(1)
        scene = self.store[side][random.integers(len(self.store[side]))]
        targets = scene.parts if scene.parts and random.random() < TEACHER_SHARE else scene.objects
        episode = Episode(scene, targets[random.integers(len(targets))], choose_line_aspect(random))
        if random.random() < START_SHARE:
            others = scene.objects + scene.parts
            truth, other = (
                np.unpackbits(t.bits, axis=1) > 0 for t in (episode.target, others[random.integers(len(others))])
            )
            label = spoil(truth, other, random)
            coverage = F.interpolate(on_device(label, self.teacher.device)[None, None].float(), 256, mode="area")
            episode.previous, episode.predicted = (2 * coverage[0, 0] - 1) * CERTAIN, np.packbits(label, 1)
        return episode

    def _parts(self, features: tuple[Tensor, ...], side: int) -> Callable[[np.ndarray], list[Target]]:
        """Start finding parts and small things with SAM. The result lists those that are not among the true objects."""
        logits, scores, stability = self.teacher.click(
            features, torch.rand(TEACHER_CLICKS, 2, device=self.teacher.device)
        )
        share = (logits > 0).float().mean((2, 3))
        merit = (scores * (stability > 0.92) * (share > 0.0004) * (share < 0.15)).flatten()
        merit, best = merit.topk(2)
        masks = F.interpolate(logits.flatten(0, 1)[best][None].float(), side, mode="bilinear")[0] > 0

        def fetch(known: np.ndarray) -> list[Target]:
            parts = []
            for mask, bits, score in zip(masks, pack(masks).cpu().numpy(), merit.tolist(), strict=True):
                overlap = np.bitwise_count(known & bits).sum((1, 2)) / np.bitwise_count(known | bits).sum((1, 2))
                if score > 0.85 and bits.any() and overlap.max() < 0.4:
                    parts.append(Target(mask.byte() * 255, bits, False))
            return parts

        return fetch


def pack(masks: Tensor) -> Tensor:
    """`np.packbits` along the last axis, on the device."""
    shifts = torch.arange(7, -1, -1, device=masks.device, dtype=torch.uint8)
    return (masks.byte().unflatten(-1, (-1, 8)) << shifts).sum(-1, dtype=torch.uint8)
