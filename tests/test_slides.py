"""A pyramidal slide is read by level and window, as a reference and as a target."""

import json

import numpy as np
import PIL.Image
import pytest
import tifffile
from support import iou

from napari_fewshot import fit, segment_files
from napari_fewshot.core.region import Region
from napari_fewshot.io.labels import labels_for
from napari_fewshot.io.reading import open_image

SIDE = 4608
CENTRES = [(1000, 1300), (3300, 3000)]
RADIUS = 640


def discs(step):
    rows, columns = np.ogrid[:SIDE:step, :SIDE:step]
    return np.any([np.hypot(rows - y, columns - x) < RADIUS for y, x in CENTRES], axis=0)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / "a.svs"
    noise = np.random.default_rng(0).integers(0, 20, (SIDE // 4, SIDE // 4, 1), np.uint8)
    pixels = np.uint8([(230, 200, 220), (120, 60, 150)])[discs(4).astype(int)] + noise
    options = {"tile": (256, 256), "metadata": None, "compression": "zstd"}
    with tifffile.TiffWriter(path) as file:
        text = "Aperio Image Library v12\n4608x4608 (256x256)|AppMag = 20|MPP = 0.5"
        file.write(pixels.repeat(4, 0).repeat(4, 1), description=text, **options)
        file.write(pixels[::16, ::16], description="Aperio Image Library v12\n", metadata=None)
        file.write(pixels, description="Aperio Image Library v12\n", **options)
    return path


@pytest.fixture
def reads(monkeypatch):
    """The level and the area of each read."""
    noted = []
    read = Region.read

    def note(region, channels=None):
        noted.append((region.level, region.box.area))
        return read(region, channels)

    monkeypatch.setattr(Region, "read", note)
    return noted


def test_outlines_on_a_slide_that_is_too_large_to_read(slide, tmp_path, monkeypatch, reads):
    for module in ("pipeline.references", "io.labels.rasterising", "pipeline.tile_choice"):
        monkeypatch.setattr(f"napari_fewshot.{module}.MAX_PLANE_PIXELS", 10**7)
    monkeypatch.setattr("napari_fewshot.io.polygons._MAX_PIXELS_TRACED_IN_MEMORY", 10**7)
    turns = np.linspace(0, 2 * np.pi, 99)
    ring = CENTRES[0][::-1] + RADIUS * np.column_stack([np.cos(turns), np.sin(turns)])
    feature = {
        "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
        "properties": {"classification": {"name": "Tumor"}},
    }
    (tmp_path / "a.geojson").write_text(json.dumps([feature]))
    segmenter = fit([(slide, tmp_path / "a.geojson")], size=168, device="cpu")
    assert "1 class (Tumor); RGB; tiles of 1" in segmenter.summary
    assert max(area for _, area in reads) < 600**2
    (outcome,) = segment_files(segmenter, slide, tmp_path / "out", polygons=True)
    result = open_image(outcome.result)
    assert (result.shape, result.pixel_size) == ((SIDE, SIDE), pytest.approx((0.5e-6, 0.5e-6)))
    assert iou(result.array[::4, ::4], discs(4)) > 0.9
    traced = labels_for(open_image(slide), tmp_path / "out" / "a.geojson").labels
    np.testing.assert_array_equal(traced[::4, ::4], result.array[::4, ::4])


def test_a_mask_of_a_coarser_level_fits_and_a_whole_view_reads_that_level(slide, tmp_path, reads):
    PIL.Image.fromarray(discs(16)).save(tmp_path / "mask.png")
    segmenter = fit([(slide, tmp_path / "mask.png")], size=168, device="cpu")
    reads.clear()
    assert iou(segmenter.predict(slide)[::4, ::4], discs(4)) > 0.9
    assert reads == [(1, (SIDE // 4) ** 2)]
