"""The simulated user as training needs it: less tidy than in scoring, and with habits that differ by episode."""

from dataclasses import dataclass

import cv2
import numpy as np

from fineline.evaluation.user import LINE_ASPECT, next_prompt
from fineline.geometry import Box, Click, Line, Prompt


@dataclass(frozen=True)
class Request:
    """One episode's state, as sent to a worker process. The masks are packed to bits along their rows."""

    truth: np.ndarray
    predicted: np.ndarray | None
    """None before the first prompt."""
    line_aspect: float
    seed: int


def choose_line_aspect(random: np.random.Generator) -> float:
    """The paper's user, one who only clicks, or one who draws a line wherever it fits."""
    return float(random.choice([LINE_ASPECT, np.inf, 1.5], p=[0.7, 0.2, 0.1]))


def answer(requests: list[Request]) -> list[Prompt | None]:
    cv2.setNumThreads(1)
    return [_answer(request) for request in requests]


def _answer(request: Request) -> Prompt | None:
    random = np.random.default_rng(request.seed)
    truth = np.unpackbits(request.truth, axis=1).view(bool)
    if request.predicted is None:
        predicted = np.zeros_like(truth)
        if random.random() < 0.1:
            x, y, width, height = cv2.boundingRect(truth.view(np.uint8))
            slack = random.normal(0, 0.03, 4).clip(-0.1, 0.1) * (width, height, width, height)
            return Box(*((x, y, x + width, y + height) + slack).tolist())
    else:
        predicted = np.unpackbits(request.predicted, axis=1).view(bool)
    prompt = next_prompt(
        truth,
        predicted,
        line_aspect=request.line_aspect,
        opposite_weight=random.choice([-20, -20, -1, -0.1]),
        random=random if random.random() < 0.3 else None,
    )
    if isinstance(prompt, Line) and request.predicted is None and random.random() < 0.5:
        ends = np.ravel(prompt.points) + random.normal(0, 1, 4)
        return Line(*ends.tolist())
    assert isinstance(prompt, Click | Line | None)
    return prompt


def spoil(truth: np.ndarray, other: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A label as someone might import it: `truth` (S, S) bool, shaken, with a piece missing or `other` object added."""
    side = len(truth)
    rows, columns = np.nonzero(truth)
    index = random.integers(len(rows))
    radii = (np.sqrt(len(rows)) * random.uniform(0.15, 0.7, 2) + 2).astype(int).tolist()
    blob = np.zeros((side, side), np.uint8)
    cv2.ellipse(blob, (int(columns[index]), int(rows[index])), radii, random.uniform(0, 180), 0, 360, (1,), -1)
    label = [truth & (blob == 0), truth | (blob > 0), truth | other][random.choice(3, p=[0.5, 0.35, 0.15])]
    shake = cv2.resize(random.normal(0, random.uniform(0, 2), (12, 12, 2)).astype(np.float32), (side, side))
    places = shake + np.indices((side, side), np.float32)[::-1].transpose(1, 2, 0)
    return cv2.remap(label.view(np.uint8), places, np.empty(0), cv2.INTER_NEAREST) > 0
