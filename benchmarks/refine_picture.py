"""Draw docs/images/before-after.png: a stepped mask, the paper's method and the default, zoomed.

    python benchmarks/refine_picture.py

The masks are the model's own, put on a grid 160 cells wide, as a YOLO or FastSAM prototype mask is.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import fineline as fl

ROOT = Path(__file__).parents[1]
WIDTH, HEIGHT, ZOOM, GAP, HEADING = 72, 54, 6, 8, 40
OVERSAMPLING = 3
VIEWS = [  # the prompts, and the view's top left corner
    ([fl.Box(75, 15, 482, 392), fl.Click(280, 60), fl.Click(411, 80), fl.Click(130, 230)], (372, 62)),
    ([fl.Box(203, 93, 372, 194)], (186, 104)),
]


def panel(photo, shape, corner, handles):
    zoom = ZOOM * OVERSAMPLING
    x, y = corner
    view = photo.resize((WIDTH * zoom, HEIGHT * zoom), Image.Resampling.BICUBIC, (x, y, x + WIDTH, y + HEIGHT))
    pen = ImageDraw.Draw(view)
    for ring in shape.rings:
        points = (ring.polygon(0.01) - corner) * zoom
        for colour, width in (("#00232b", 12), ("#27f0ff", 7)):
            pen.line(np.concatenate([points, points[:2]]).ravel().tolist(), colour, width, joint="curve")
        for point in (ring.beziers()[:, 0] - corner) * zoom if handles else ():
            pen.circle(point.tolist(), 11, "white", "#00232b", 3)
    return view.reduce(OVERSAMPLING)


def main():
    image = fl.read_image(ROOT / "samples" / "coffee.jpg")
    scene, photo = fl.load_model().encode(image), Image.fromarray(image)
    across, down = WIDTH * ZOOM + GAP, HEIGHT * ZOOM + GAP
    sheet = Image.new("RGB", (3 * across - GAP, HEADING + len(VIEWS) * down - GAP), "white")
    for row, (prompts, corner) in enumerate(VIEWS):
        cells = scene.segment(prompts, method="none").scaled(160, 107).alpha() >= 0.5
        rough = fl.Shape.from_mask(cells).scaled(*photo.size)
        shapes = [rough, *fl.refine(image, rough, method="paper"), *fl.refine(image, rough)]
        for column, shape in enumerate(shapes):
            sheet.paste(panel(photo, shape, corner, handles=column > 0), (column * across, HEADING + row * down))
    for column, title in enumerate(["Input", 'method="paper"', "Default"]):
        middle = column * across + WIDTH * ZOOM / 2, HEADING / 2
        ImageDraw.Draw(sheet).text(middle, title, "#1b1f24", ImageFont.load_default(22), "mm")
    sheet.save(ROOT / "docs" / "images" / "before-after.png", optimize=True)


if __name__ == "__main__":
    main()
