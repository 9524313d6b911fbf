"""The experiments, on a drawn stand-in for each data set and with the real model."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import fineline as fl
from fineline.cli import execute
from fineline.evaluation import fastsmoothsam, fastsmoothsam_costs
from fineline.evaluation.edge_matching import thin
from fineline.formats import LabelledPhoto, write_labels

BLOB = fl.Shape([fl.Ring([(20, 30), (200, 10), (290, 120), (180, 230), (60, 190)])], 320, 240)


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root, alpha = tmp_path_factory.mktemp("sets"), BLOB.alpha()[..., None]
    noise = np.random.default_rng(0).normal(0, 2, (240, 320, 3))
    photo = np.uint8(alpha * (220, 120, 40) + (1 - alpha) * (30, 60, 110) + noise)
    pictures = dict.fromkeys(["coco/val2017", "isbi/images", "voc/JPEGImages", "bsds500/images/test"], photo)
    for folder, pixels in (pictures | dict.fromkeys(["isbi/masks", "voc/SegmentationClass"], BLOB.mask())).items():
        (root / folder).mkdir(parents=True)
        Image.fromarray(pixels).save(root / folder / "a.png")
    write_labels(LabelledPhoto.of("a.png", [BLOB]), root / "coco/annotations/instances.json")
    (root / "bsds500/groundTruth/test").mkdir(parents=True)
    rim = thin((alpha[..., 0] > 0) & (alpha[..., 0] < 1))
    savemat(root / "bsds500/groundTruth/test/a.mat", {"groundTruth": np.array([[{"Boundaries": rim}]])})
    return root


def test_the_command_runs_every_experiment(sets, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(fastsmoothsam_costs, "SIZES", [(160, 120)])
    assert execute(["evaluate", "fastsmoothsam", str(sets), "--cache", str(tmp_path), "--json"]) == 0
    tables = json.loads(capsys.readouterr().out)

    rows = {(row["set"], row["input"], row["method"]): row for row in tables["smoothness"]}
    assert len(rows) == 18
    for method in ("paper", "default"):
        before, after = (rows["coco", "stepped truth", name] for name in ("none", method))
        assert after["mean_curvature"] < before["mean_curvature"] / 2
        assert after["frechet"] < before["frechet"]
    assert min(row["ods"] for row in tables["edges"]) > 0.9
    assert [row["stages"] for row in tables["ablation"]] == ["none", "1", "1 to 3", "1 to 4", "default"] * 2
    assert len(tables["stages"]) == 4
    assert [(row["method"], row["refine_mb"] > 0) for row in tables["time"]] == [
        ("none", False),
        ("paper", True),
        ("default", True),
    ]

    without_a_model = fastsmoothsam.Setup(sets, model=pytest.fail, saved=tmp_path)
    assert fastsmoothsam.ablation_table(without_a_model) == tables["ablation"]


def test_a_missing_set_is_named(tmp_path, capsys):
    assert execute(["evaluate", "fastsmoothsam", str(tmp_path), "--only", "edges"]) == 1
    assert "bsds500" in capsys.readouterr().err


def test_stepping_samples_the_centres_of_cells():
    shape = fl.Shape.from_polygons([BLOB.rings[0].polygon()], 320, 240)
    cells = shape.contains(np.argwhere(np.ones((60, 80)))[:, ::-1] * 4 + 2).reshape(60, 80)
    np.testing.assert_array_equal(fastsmoothsam.stepped(shape).mask(), np.kron(cells, np.ones((4, 4), bool)))
