"""The options that `segment`, `refine` and `convert` share."""

import math
from pathlib import Path
from typing import Annotated

import typer


def _tolerance(value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and value >= 0.01):
        raise typer.BadParameter(f"{value:g} is not a number of pixels from 0.01 up")
    return value


Photos = Annotated[Path, typer.Argument(help="A photo, or a folder of them with its subfolders.")]
Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "--out",
        "-o",
        metavar="OUT",
        help="A folder, or a file whose ending picks the format: .json (COCO), .xml (CVAT), .txt (YOLO), .png (mask), "
        ".svg, .geojson, .fineline, .jpg (overlay).",
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        "-f",
        "--to",
        metavar="NAME",
        help="coco, yolo, labelme, cvat, voc, png, fineline, svg, geojson, overlay, cutout or edges.",
    ),
]
InputFormat = Annotated[
    str | None, typer.Option("--from", metavar="NAME", help="The labels' format, if it is not recognised.")
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="PIXELS", callback=_tolerance, help="How far an outline may stray. A larger one gives fewer points."
    ),
]
Rle = Annotated[bool, typer.Option("--rle", help="Write COCO's objects as run lengths rather than polygons.")]
Crop = Annotated[bool, typer.Option("--crop", help="Trim each cut-out to its objects.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page of before and after, most changed first.")
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", "--jobs", "-j", min=1, metavar="N", help="Photos at a time. By default all cores work."),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on a Ray cluster: HOST:PORT, auto, or local to start one.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors and notes.")]
