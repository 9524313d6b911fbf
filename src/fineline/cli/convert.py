"""`fineline convert`: labels from one format to another, with their outlines as they are."""

from pathlib import Path
from typing import Annotated

import typer

from fineline.cli import options
from fineline.cli.running import Run, check_photos, load_libraries


def convert(
    source: Annotated[
        Path, typer.Argument(metavar="LABELS", help="A label file or folder; or, with --masks, the photos.")
    ],
    output: options.Output,
    format: options.Format = None,
    photos: Annotated[
        Path | None,
        typer.Option("--photos", "--images", metavar="PHOTOS", help="The photos, if they are not with the labels."),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option("--masks", "--labels", "-m", metavar="MASKS", help="The labels, as for refine.")
    ] = None,
    tolerance: options.Tolerance = None,
    rle: options.Rle = False,
    crop: options.Crop = False,
    input_format: options.InputFormat = None,
    workers: options.Workers = None,
    quiet: options.Quiet = False,
) -> None:
    """Write labels in another format."""
    if masks and photos:
        raise typer.BadParameter("with --masks, the photos come first: fineline convert PHOTOS --masks MASKS")
    labels, photos = (masks, source) if masks else (source, photos)
    run = Run(output, format, tolerance, rle, crop, workers, quiet)
    load_libraries()

    from fineline.batch.tasks import Task
    from fineline.formats import read_labels

    dataset = read_labels(labels, photos, format=input_format, skip=run.outputs(labels, photos))
    if photos:
        check_photos(dataset, labels, photos)
    run.perform("Converting", dataset, Task())
