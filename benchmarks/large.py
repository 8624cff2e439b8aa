"""Large inputs, with default settings.

python benchmarks/large.py scene --size 20000      # a GeoTIFF of this side: time and peak memory of the command
python benchmarks/large.py stack --size 2000       # a TIFF of this many planes
python benchmarks/large.py mosaic --data DATASET   # 16 images joined into one, against one by one
python benchmarks/large.py enlarged --data DATASET # the targets enlarged 8x, against the originals
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import rasterio
import tifffile
from PIL import Image

from napari_fewshot import fit
from napari_fewshot.evaluation.dataset import Dataset
from napari_fewshot.evaluation.scores import Tally, summarise
from napari_fewshot.images.axes import Planes
from napari_fewshot.sample.drawn import field_layers, lesion_layers


def write_scene(path, side):
    """Returns a reference of 640 px and its labels."""
    (tiles, _, _), (labels, _, _) = field_layers()
    profile = {
        "driver": "GTiff",
        "height": side,
        "width": side,
        "count": 3,
        "dtype": "uint8",
        "tiled": True,
    }
    with rasterio.open(
        path, "w", crs="EPSG:32633", transform=rasterio.Affine.scale(10, -10), **profile
    ) as file:
        for top in range(0, side, 320):
            strip = np.hstack(tiles[np.random.default_rng(top).integers(12, size=side // 320 + 1)])[
                : side - top, :side
            ]
            strip = np.roll(strip, top // 320, axis=1)  # So that no two tiles are alike.
            file.write(np.moveaxis(strip, -1, 0), window=((top, top + len(strip)), (0, side)))
    return np.tile(tiles[0], (2, 2, 1)), np.tile(labels[0], (2, 2))


def write_stack(path, count):
    (planes, _, _), (labels, _, _) = lesion_layers()
    pages = (np.roll(planes[number % 12], number // 12, axis=0) for number in range(count))
    tifffile.imwrite(
        path, pages, shape=(count, *planes.shape[1:]), dtype=planes.dtype, photometric="rgb"
    )
    return planes[0], labels[0]


def time_command(options):
    with tempfile.TemporaryDirectory() as folder:
        write = write_scene if options.case == "scene" else write_stack
        for name, array in zip(
            ("a.png", "b.png"), write(Path(folder, "large.tif"), options.size), strict=True
        ):
            Image.fromarray(array).save(Path(folder, name))
        arguments = "segment large.tif -r a.png b.png -o out --device cpu"
        start, run = (
            perf_counter(),
            subprocess.Popen(
                [sys.executable, "-m", "napari_fewshot", *arguments.split()], cwd=folder
            ),
        )
        peak = os.wait4(run.pid, 0)[2].ru_maxrss / 1e6
        print(f"{options.case} {options.size}: {perf_counter() - start:.0f} s, {peak:.2f} GB")


def compare_scores(options):
    dataset, tallies, tiled = Dataset(options.data), {"one by one": [], options.case: []}, []
    for entry in dataset.fixed_classes:
        segmenter = fit([dataset.read(key, entry.label) for key in entry.references])
        images, truths = zip(
            *(dataset.read(key, entry.label) for key in entry.queries[:16]), strict=True
        )
        images = [each.array for each in images]
        if options.case == "mosaic":
            mosaic = np.concatenate(
                [
                    np.concatenate([images[n % len(images)] for n in range(r, r + 4)], 1)
                    for r in (0, 4, 8, 12)
                ]
            )
            large = [Planes(mosaic, -1 if mosaic.ndim == 3 else None)]
            found = [
                part
                for row in np.vsplit(segmenter.predict(large[0]), 4)
                for part in np.hsplit(row, 4)
            ]
        else:
            pictures = [Image.fromarray(each).convert("RGB") for each in images]
            large = [
                Planes(np.array(each.resize((each.width * 8, each.height * 8))), -1)
                for each in pictures
            ]
            found = segmenter.predict_all(large)
        tiled += [bool(segmenter.predictor.tile_for(each)) for each in large]
        for name, results in zip(tallies, (map(segmenter.predict, images), found), strict=True):
            tallies[name].append([tally := Tally()])
            for labels, truth in zip(results, truths, strict=False):
                tally.count(labels > 0, truth)
    scores = {name: round(summarise(each).miou, 1) for name, each in tallies.items()}
    print(options.data.name, scores, f"{sum(tiled)} of {len(tiled)} tiled")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=["scene", "stack", "mosaic", "enlarged"])
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    (time_command if arguments.case in ("scene", "stack") else compare_scores)(arguments)
