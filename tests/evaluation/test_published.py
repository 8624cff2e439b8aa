import json

import numpy as np
import pytest
from PIL import Image
from support import scene

from napari_fewshot.evaluation.published import open_dataset
from napari_fewshot.evaluation.run import evaluate

IMAGE, LABELS = scene(0)
SQUARE = LABELS == 300


def save(folder, name, array):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(folder / name)


def lay_out(folder, name):
    white, yellow = SQUARE * np.uint8(255), SQUARE[..., None] * np.array([255, 255, 0], np.uint8)
    for n in (1, 2):
        image, mask, content = {
            "isic": (
                f"ISIC2018_Task1-2_Training_Input/ISIC_{n}.jpg",
                f"ISIC2018_Task1_Training_GroundTruth/ISIC_{n}_segmentation.png",
                white,
            ),
            "xray": (f"CXR_png/X_{n}.png", f"masks/X_{n}{'_mask' * (n - 1)}.png", white),
            "fss": (f"tile/{n}.jpg", f"tile/{n}.png", np.dstack([white] * 3)),
            "suim": (f"images/{n}.jpg", f"masks/{n}.bmp", yellow),
            "deepglobe": (f"train/{n}_sat.jpg", f"train/{n}_mask.png", np.tile(yellow, (6, 6, 1))),
            "coco": (f"val2014/{n}.jpg", "annotations/unused.png", white),
        }[name]
        save(folder, image, np.tile(IMAGE, (6, 6, 1)) if name == "deepglobe" else IMAGE)
        save(folder, mask, content)
    (folder / "classes.csv").write_text("ID,Class\nISIC_1,nevus\nISIC_2,nevus\n")
    if name == "coco":
        (top, left), (bottom, right) = np.argwhere(SQUARE)[[0, -1]].tolist()
        outline = [[left, top, right + 1, top, right + 1, bottom + 1, left, bottom + 1]]
        content = {
            "images": [
                {"id": n, "file_name": f"{n}.jpg", "height": 96, "width": 128} for n in (1, 2)
            ],
            "categories": [{"id": 2 * n, "name": f"thing {n}"} for n in range(1, 7)],
            "annotations": [
                {"id": n, "image_id": n, "category_id": 10, "area": 99, "segmentation": outline}
                for n in (1, 2)
            ],
        }
        (folder / "annotations" / "instances_val2014.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("name", "class_name"),
    {
        "isic": "nevus",
        "xray": "lung",
        "fss": "tile",
        "suim": "fish",
        "deepglobe": "agriculture",
        "coco": "thing 5",
    }.items(),
)
def test_each_published_layout_is_recognised_and_scored(tmp_path, name, class_name):
    lay_out(tmp_path, name)
    ((label, keys),) = (dataset := open_dataset(tmp_path)).keys_by_class().items()
    assert len(keys) == (72 if name == "deepglobe" else 2)
    np.testing.assert_array_equal(dataset.read(keys[-1], label)[1], SQUARE)
    (scores,) = evaluate(tmp_path, "probe", {"size": 168}, limit=1).classes
    assert (scores.name, scores.miou > 85) == (class_name, True)
