"""Read the papers' data sets, in the layouts in which they are downloaded."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import PIL.Image

from napari_fewshot.core.arrays import Array, Labels, Mask
from napari_fewshot.core.errors import FewshotError, not_installed
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import resize_mask
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.io.file_array import reading
from napari_fewshot.io.reading import open_image

_ISIC_IMAGES = "ISIC2018_Task1-2_Training_Input"
_ISIC_MASKS = "ISIC2018_Task1_Training_GroundTruth"

# The labels of SUIM and DeepGlobe are the codes of their colours.
_SUIM_CLASSES = ("diver", "plant", "wreck", "robot", "reef", "fish", "sea floor")
_SUIM_MIN_CLASS_SHARE = 0.005
_SUIM_MASKS_TO_INSPECT = 20
_DEEPGLOBE_CLASSES = {
    1: "water",
    2: "forest",
    3: "urban",
    5: "rangeland",
    6: "agriculture",
    7: "barren",
}
_DEEPGLOBE_TILES_A_SIDE = 6
_DEEPGLOBE_MIN_CLASS_SHARE = 0.048

_COCO_ANNOTATIONS = Path("annotations", "instances_val2014.json")
_COCO_FOLDS = 4
_COCO_MIN_OBJECT_AREA = 4

_Pair = tuple[str, Path, Path]
"""A key, its image's file, and its mask's."""


def open_dataset(folder: Path, fold: int = 0) -> Dataset:
    """Open a published data set, which its layout tells, or else a plain labelled folder."""
    if (folder / _ISIC_MASKS).is_dir():
        return Isic(folder)
    if (folder / "CXR_png").is_dir():
        return ChestXray(folder)
    if any(folder.glob("train/*_sat.jpg")):
        return DeepGlobe(folder)
    if (folder / _COCO_ANNOTATIONS).is_file():
        return Coco(folder, fold)
    if not (folder / "images").is_dir() and any(folder.glob("*/1.jpg")):
        return Fss(folder)
    if not (folder / "classes.json").exists() and _has_coloured_bitmaps(folder / "masks"):
        return Suim(folder)
    return Dataset(folder)


class PublishedDataset(Dataset, ABC):
    """A data set with a layout of its own, and with no fixed episodes."""

    def __init__(self, folder: Path, class_names: dict[int, str]) -> None:
        self.folder = folder
        self.fixed_classes = []
        self._names = class_names
        self._images = {}
        self._masks = {}
        for key, image, mask in self._pairs():
            if image.is_file() and mask.is_file():
                self._images[key] = image
                self._masks[key] = mask
        self.keys = sorted(self._images)
        if not self.keys:
            raise FewshotError(
                f"{folder} looks like {type(self).__name__}, but no image in it has a mask."
            )

    def read(self, key: str, label: int) -> tuple[Image, Mask]:
        """Return an image and one class's mask. A few published masks need resizing to fit."""
        image = open_image(self._images[key])
        return image, resize_mask(self._mask(key, label), image.plane_shape)

    @abstractmethod
    def _pairs(self) -> Iterator[_Pair]:
        """Yield the pairs that the layout calls for, whether or not their files are there."""

    @abstractmethod
    def _labels_of(self, key: str) -> list[int]:
        """List the classes for which the papers use an image."""

    def _mask(self, key: str, _label: int) -> Mask:
        """Read a black and white mask."""
        path = self._masks[key]
        with reading(path), PIL.Image.open(path) as file:
            grey = np.asarray(file.convert("L"))
        return np.asarray(grey > grey.max() / 2)


class Isic(PublishedDataset):
    """ISIC 2018: skin lesions, whose diagnoses are the classes."""

    def __init__(self, folder: Path) -> None:
        diagnoses = _read_diagnoses(folder)
        names = sorted(set(diagnoses.values()))
        self._labels = {key: names.index(name) + 1 for key, name in diagnoses.items()}
        super().__init__(folder, dict(enumerate(names, start=1)))

    def _pairs(self) -> Iterator[_Pair]:
        for key in self._labels:
            image = self.folder / _ISIC_IMAGES / f"{key}.jpg"
            yield key, image, self.folder / _ISIC_MASKS / f"{key}_segmentation.png"

    def _labels_of(self, key: str) -> list[int]:
        return [self._labels[key]]


class ChestXray(PublishedDataset):
    """Chest X-rays, with masks of the lungs."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, {1: "lung"})

    def _pairs(self) -> Iterator[_Pair]:
        for mask in self.folder.glob("masks/*.png"):
            key = mask.stem.removesuffix("_mask")
            yield key, self.folder / "CXR_png" / f"{key}.png", mask

    def _labels_of(self, _key: str) -> list[int]:
        return [1]


class Fss(PublishedDataset):
    """FSS-1000: a folder for each class. A file `fss_test_set.txt` lists the classes to use."""

    def __init__(self, folder: Path) -> None:
        test_set = folder / "fss_test_set.txt"
        if test_set.exists():
            names = test_set.read_text("utf-8-sig").split()
        else:
            names = [image.parent.name for image in folder.glob("*/1.jpg")]
        super().__init__(folder, dict(enumerate(sorted(names), start=1)))

    def _pairs(self) -> Iterator[_Pair]:
        for label, name in self._names.items():
            for image in (self.folder / name).glob("*.jpg"):
                yield f"{label}/{image.stem}", image, image.with_suffix(".png")

    def _labels_of(self, key: str) -> list[int]:
        label = int(key.partition("/")[0])
        return [label] if self._mask(key, label).any() else []


class Suim(PublishedDataset):
    """SUIM: underwater photos, with a colour for each class."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, dict(enumerate(_SUIM_CLASSES, start=1)))

    def _pairs(self) -> Iterator[_Pair]:
        for mask in self.folder.glob("masks/*.bmp"):
            yield mask.stem, self.folder / "images" / f"{mask.stem}.jpg", mask

    def _labels_of(self, key: str) -> list[int]:
        # Impure colours along edges leave specks of other classes.
        shares = {label: self._mask(key, label).mean() for label in self._names}
        return [label for label, share in shares.items() if _SUIM_MIN_CLASS_SHARE < share < 1]

    def _mask(self, key: str, label: int) -> Mask:
        return np.asarray(_colour_codes(self._masks[key]) == label)


class DeepGlobe(PublishedDataset):
    """DeepGlobe: land cover. As in PATNet, scenes are cut into tiles, and mixed ones are used."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _DEEPGLOBE_CLASSES)

    def read(self, key: str, label: int) -> tuple[Image, Mask]:
        """Return one tile of a scene, and the mask of one class in it."""
        pixels = open_image(self._images[key]).plane().read()
        codes = _colour_codes(self._masks[key])
        return Image.from_array(_tile_of(pixels, key), -1), _tile_of(codes, key) == label

    def _pairs(self) -> Iterator[_Pair]:
        for image in self.folder.glob("train/*_sat.jpg"):
            scene = image.stem.removesuffix("_sat")
            for row, column in np.ndindex(_DEEPGLOBE_TILES_A_SIDE, _DEEPGLOBE_TILES_A_SIDE):
                yield f"{scene}_{row}{column}", image, image.with_name(f"{scene}_mask.png")

    def _labels_of(self, key: str) -> list[int]:
        tile = _tile_of(_colour_codes(self._masks[key]), key)
        codes, areas = np.unique(tile, return_counts=True)
        is_mixed = len(codes) > 1 and areas.min() > _DEEPGLOBE_MIN_CLASS_SHARE * tile.size
        return codes[codes > 0].tolist() if is_mixed else []


class Coco(PublishedDataset):
    """COCO-20i: one fold, which has every fourth class of COCO 2014."""

    def __init__(self, folder: Path, fold: int) -> None:
        if not find_spec("pycocotools"):
            raise not_installed("pycocotools", "COCO")
        from pycocotools.coco import COCO

        with reading(folder / _COCO_ANNOTATIONS):
            self._coco = COCO(folder / _COCO_ANNOTATIONS)
        labels = sorted(self._coco.cats)[fold::_COCO_FOLDS]
        super().__init__(folder, {label: self._coco.cats[label]["name"] for label in labels})

    def _pairs(self) -> Iterator[_Pair]:
        annotations = self.folder / _COCO_ANNOTATIONS
        for number, image in self._coco.imgs.items():
            yield str(number), self.folder / "val2014" / image["file_name"], annotations

    def _labels_of(self, key: str) -> list[int]:
        labels = {
            annotation["category_id"]
            for annotation in self._coco.imgToAnns[int(key)]
            if annotation["area"] >= _COCO_MIN_OBJECT_AREA
        }
        return sorted(labels.intersection(self._names))

    def _mask(self, key: str, label: int) -> Mask:
        masks = [
            self._coco.annToMask(annotation)
            for annotation in self._coco.imgToAnns[int(key)]
            if annotation["category_id"] == label
        ]
        return np.asarray(np.any(masks, axis=0))


def _read_diagnoses(folder: Path) -> dict[str, str]:
    """Read the class of each ISIC image from whichever tables in the folder give it."""
    diagnoses = {}
    for table in sorted(folder.glob("*.csv")):
        for row in csv.DictReader(table.read_text("utf-8-sig", "replace").splitlines()):
            if "ID" in row and "Class" in row:
                diagnoses[row["ID"]] = row["Class"]
    if not diagnoses:
        raise FewshotError(f"Put the CSV that gives each lesion's ID and Class into {folder}.")
    return diagnoses


def _has_coloured_bitmaps(folder: Path) -> bool:
    black_and_white = (0b000, 0b111)
    masks = sorted(folder.glob("*.bmp"))[:_SUIM_MASKS_TO_INSPECT]
    return not all(np.isin(_read_colour_codes(mask), black_and_white).all() for mask in masks)


def _read_colour_codes(path: Path) -> Labels:
    """Read a mask as 4 R + 2 G + B, with each of them either on or off."""
    with reading(path), PIL.Image.open(path) as file:
        # A mask with a palette holds class numbers, whatever its colours are.
        picture = file if file.mode in ("RGB", "RGBA") else file.convert("L")
        colours = np.asarray(picture.convert("RGB"))
    red, green, blue = np.moveaxis(colours >> 7, -1, 0)
    codes: Labels = red << 2 | green << 1 | blue
    return codes


_colour_codes = lru_cache(2)(_read_colour_codes)  # A mask is asked for once a tile or a class.


def _tile_of(scene: Array, key: str) -> Array:
    """Cut out the DeepGlobe tile whose row and column are the last two digits of its key."""
    row, column = map(int, key[-2:])
    strip = np.array_split(scene, _DEEPGLOBE_TILES_A_SIDE, axis=0)[row]
    return np.array_split(strip, _DEEPGLOBE_TILES_A_SIDE, axis=1)[column]
