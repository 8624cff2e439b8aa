"""The papers' data sets, in the layouts in which they are downloaded."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_fewshot.core.errors import FewshotError, not_installed
from napari_fewshot.core.progress import report
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.images.axes import Planes
from napari_fewshot.images.labels import resize_mask
from napari_fewshot.io.image_file import naming
from napari_fewshot.io.reading import read_image


def open_dataset(folder: Path, fold: int = 0) -> Dataset:
    if (folder / "ISIC2018_Task1_Training_GroundTruth").is_dir():
        return Isic(folder)
    if (folder / "CXR_png").is_dir():
        return ChestXray(folder)
    if any(folder.glob("train/*_sat.jpg")):
        return DeepGlobe(folder)
    if (folder / "annotations" / "instances_val2014.json").is_file():
        return Coco(folder, fold)
    if not (folder / "images").is_dir() and any(folder.glob("*/1.jpg")):
        return Fss(folder)
    if not (folder / "classes.json").exists() and any(
        np.ptp(_bits(e), axis=-1).any() for e in _first(folder, "masks/*.bmp")
    ):
        return Suim(folder)
    return Dataset(folder)


class _Published(Dataset, ABC):
    def __init__(self, folder: Path) -> None:
        self.folder, self.fixed_classes, self._names = folder, [], {}
        self._images, self._masks = {}, {}
        for key, image, mask in self._pairs():
            if image.is_file() and mask.is_file():
                self._images[key], self._masks[key] = image, mask
        self.keys = sorted(self._images)
        if not self.keys:
            raise FewshotError(
                f"{folder} looks like {type(self).__name__}, but no image in it has a mask."
            )

    @abstractmethod
    def _pairs(self) -> Iterator[tuple[str, Path, Path]]: ...

    @abstractmethod
    def _labels_of(self, key: str) -> list[int]: ...

    def _mask(self, key: str, _label: int) -> NDArray[np.bool_]:
        with naming(self._masks[key]), Image.open(self._masks[key]) as file:
            grey = np.asarray(file.convert("L"))
        return np.asarray(grey > grey.max() / 2)

    def read(self, key: str, label: int) -> tuple[Planes, NDArray[np.bool_]]:
        """A few published masks differ in size from their images."""
        image = read_image(self._images[key])
        return image, resize_mask(self._mask(key, label), image.plane_shape)

    def keys_by_class(self) -> dict[int, list[str]]:
        showing: dict[int, list[str]] = {}
        for done, key in enumerate(self.keys):
            report("Reading masks", done, len(self.keys))
            for label in self._labels_of(key):
                showing.setdefault(label, []).append(key)
        return dict(sorted(showing.items()))


class Isic(_Published):
    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        rows = [
            row
            for file in sorted(self.folder.glob("*.csv"))
            for row in _rows(file)
            if {"ID", "Class"} <= set(row)
        ]
        if not rows:
            raise FewshotError(
                f"Put the CSV that gives each lesion's ID and Class into {self.folder}."
            )
        self._names = dict(enumerate(sorted({row["Class"] for row in rows}), start=1))
        self._classes = {
            row["ID"]: list(self._names.values()).index(row["Class"]) + 1 for row in rows
        }
        for key in self._classes:
            mask = self.folder / "ISIC2018_Task1_Training_GroundTruth" / f"{key}_segmentation.png"
            yield key, self.folder / "ISIC2018_Task1-2_Training_Input" / f"{key}.jpg", mask

    def _labels_of(self, key: str) -> list[int]:
        return [self._classes[key]]


class ChestXray(_Published):
    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        self._names = {1: "lung"}
        for mask in self.folder.glob("masks/*.png"):
            key = mask.stem.removesuffix("_mask")
            yield key, self.folder / "CXR_png" / f"{key}.png", mask

    def _labels_of(self, _key: str) -> list[int]:
        return [1]


class Fss(_Published):
    """With `fss_test_set.txt` in the folder, only the classes that it lists."""

    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        split = self.folder / "fss_test_set.txt"
        names = (
            split.read_text("utf-8-sig").split()
            if split.exists()
            else [e.parent.name for e in self.folder.glob("*/1.jpg")]
        )
        self._names = dict(enumerate(sorted(names), start=1))
        for label, name in self._names.items():
            for image in (self.folder / name).glob("*.jpg"):
                yield f"{label}/{image.stem}", image, image.with_suffix(".png")

    def _labels_of(self, key: str) -> list[int]:
        return [int(key.partition("/")[0])] if self._mask(key, 1).any() else []


class Suim(_Published):
    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        self._names = dict(
            enumerate(["diver", "plant", "wreck", "robot", "reef", "fish", "sea floor"], start=1)
        )
        for mask in self.folder.glob("masks/*.bmp"):
            yield mask.stem, self.folder / "images" / f"{mask.stem}.jpg", mask

    def _labels_of(self, key: str) -> list[int]:
        """Impure colours along edges leave specks of other classes."""
        codes = _codes(self._masks[key])
        return [label for label in self._names if 0.005 < (codes == label).mean() < 1]

    def _mask(self, key: str, label: int) -> NDArray[np.bool_]:
        return np.asarray(_codes(self._masks[key]) == label)


class DeepGlobe(_Published):
    """Cut into 6 x 6 tiles. One counts if it has several classes and each covers over 4.8%, as in PATNet."""

    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        self._names = {
            3: "urban",
            6: "agriculture",
            5: "rangeland",
            2: "forest",
            1: "water",
            7: "barren",
        }
        for image in self.folder.glob("train/*_sat.jpg"):
            scene = image.stem.removesuffix("_sat")
            for row, column in np.ndindex(6, 6):
                yield f"{scene}_{row}{column}", image, image.with_name(f"{scene}_mask.png")

    def _labels_of(self, key: str) -> list[int]:
        codes, counts = np.unique(_tile(_codes(self._masks[key]), key), return_counts=True)
        return (
            codes[codes > 0].tolist()
            if len(codes) > 1 and counts.min() > 0.048 * counts.sum()
            else []
        )

    def read(self, key: str, label: int) -> tuple[Planes, NDArray[np.bool_]]:
        scene, codes = read_image(self._images[key]).array, _codes(self._masks[key])
        return Planes(_tile(scene, key), -1), _tile(codes, key) == label


class Coco(_Published):
    def __init__(self, folder: Path, fold: int) -> None:
        if not find_spec("pycocotools"):
            raise not_installed("pycocotools", "COCO")
        from pycocotools.coco import COCO

        self._file, self._fold = folder / "annotations" / "instances_val2014.json", fold
        with naming(self._file):
            self._coco = COCO(self._file)
        super().__init__(folder)

    def _pairs(self) -> Iterator[tuple[str, Path, Path]]:
        self._names = {
            label: self._coco.cats[label]["name"]
            for label in sorted(self._coco.cats)[self._fold :: 4]
        }
        for number, image in self._coco.imgs.items():
            yield str(number), self.folder / "val2014" / image["file_name"], self._file

    def _labels_of(self, key: str) -> list[int]:
        return sorted(
            {each["category_id"] for each in self._coco.imgToAnns[int(key)] if each["area"] >= 4}
            & set(self._names)
        )

    def _mask(self, key: str, label: int) -> NDArray[np.bool_]:
        objects = [each for each in self._coco.imgToAnns[int(key)] if each["category_id"] == label]
        return np.asarray(np.any([self._coco.annToMask(each) for each in objects], axis=0))


def _first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern))[:20]


def _rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text("utf-8-sig", "replace").splitlines()))


def _bits(file: Path) -> NDArray[np.uint8]:
    """A mask with a palette holds class numbers, whatever its colours are."""
    with naming(file), Image.open(file) as image:
        colours = (image if image.mode in ("RGB", "RGBA") else image.convert("L")).convert("RGB")
    return (np.asarray(colours) > 127).astype(np.uint8)


@lru_cache(2)
def _codes(file: Path) -> NDArray[np.uint8]:
    """4 R + 2 G + B."""
    codes: NDArray[np.uint8] = _bits(file) @ np.array([4, 2, 1], np.uint8)
    return codes


def _tile(scene: NDArray[Any], key: str) -> NDArray[Any]:
    return np.array_split(np.array_split(scene, 6)[int(key[-2])], 6, axis=1)[int(key[-1])]
