"""Files from users' reports give their right result, through the command and through Python."""

import csv
import json
import shutil
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import rasterio
import tifffile
from click.testing import CliRunner
from PIL import Image
from support import iou, scene

from napari_fewshot import FewshotError, fit, measure, segment_files
from napari_fewshot.cli import main
from napari_fewshot.io.reading import open_image, read_labels


@pytest.fixture
def case(test_data, tmp_path, monkeypatch):
    """Go into a copy of a case's folder."""

    def enter(name):
        monkeypatch.chdir(shutil.copytree(test_data / "cases" / name, tmp_path / name))

    return enter


def fewshot(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def succeed(line):
    result = fewshot(line)
    assert result.exit_code == 0, result.output
    return result.output


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def corners_of(path):
    with Path(path).open(encoding="utf-8") as file:
        features = json.load(file)["features"]
    polygons = [feature["geometry"] for feature in features]
    return np.vstack([it["coordinates"][0] for it in polygons if it["type"] == "Polygon"])


@pytest.mark.parametrize("labels", ["ref.json", "ref.geojson"])
def test_polygons_are_labels_with_their_names(case, labels):
    case("annotation-files")
    assert "1 class (lesion)" in succeed(f"segment target.jpg -r ref.jpg {labels} -o out")
    assert iou(read_labels(Path("out/target.png")), Image.open("truth.png")) > 0.85
    assert fit([("ref.jpg", labels)]).class_names == {1: "lesion"}


def test_compressed_dicom_opens(case, test_data):
    case("dicom-jpeg-lossless")
    series = test_data / "cases" / "dicom-series"
    assert "2 written" in succeed(f"segment . -r {series}/series/0.dcm {series}/liver-0.png -o out")
    # pydicom's own decoders give these sums.
    assert open_image(Path("MR_small_jpeg_ls_lossless.dcm")).array.sum() == 2125338
    assert open_image(Path("SC_rgb_jpeg_gdcm.dcm")).array.sum() == 3831000


def test_a_series_with_a_nifti_mask_gives_a_nifti_that_lies_on_the_series(case):
    case("dicom-series")
    succeed("segment series -r series liver.nii.gz -o out")
    result = nibabel.load("out/series.nii.gz")
    to_voxels = np.linalg.inv(result.affine)
    for number in range(4):
        dataset = pydicom.dcmread(f"series/{number}.dcm")
        across, down = np.reshape(dataset.ImageOrientationPatient, (2, 3))
        rows, columns = np.indices(dataset.pixel_array.shape)[..., None]
        height, width = dataset.PixelSpacing
        in_lps = dataset.ImagePositionPatient + rows * height * down + columns * width * across
        voxels = nibabel.affines.apply_affine(to_voxels, in_lps * [-1, -1, 1])
        np.testing.assert_allclose(voxels, voxels.round(), atol=1e-3)
        on_slice = np.asarray(result.dataobj)[*np.moveaxis(voxels.round().astype(int), -1, 0)]
        hounsfield = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
        assert 30 < np.median(hounsfield[on_slice > 0]) < 130
        if number == 0:
            assert iou(on_slice, Image.open("liver-0.png")) > 0.88
    succeed("measure series --masks out --by objects-3d -o objects.csv")
    liver = max(rows_of("objects.csv"), key=lambda row: float(row["area"]))
    assert (liver["image"], liver["planes"]) == ("series", "4")
    found = fit([("series/0.dcm", "liver.nii.gz")]).predict("series")
    apart = fit([("series", "liver.nii.gz")], follow="off").predict("series")
    assert iou(found, apart) > 0.85


def test_an_ultrasound_has_its_size(case):
    case("dicom-ultrasound-size")
    (row,) = measure("us.dcm", "mask.png")
    assert (row["area"], row["unit"]) == (pytest.approx(100), "millimeter²")


def test_a_dicom_slide_is_refused(case):
    case("dicom-whole-slide")
    result = fewshot("segment sm_image_dots.dcm -r whole.png whole-mask.png -o out")
    assert (result.exit_code, "whole slide" in result.output) == (1, True)


def test_six_numbered_cells_are_one_class(case):
    case("few-numbered-cells")
    assert "--label-kind classes" in succeed("segment target.tif -r ref.tif ref_masks.tif -o out")
    (row,) = measure("target.tif", "out/target.tif")
    assert 8 <= row["count"] <= 10
    assert "number the objects" in repr(fit([("ref.tif", "ref_masks.tif")]))
    named = fit([("ref.tif", "ref_masks.tif")], class_names=dict(enumerate("abcdef", 1)))
    assert named.classes == (1, 2, 3, 4, 5, 6)


def test_rpcs_and_control_points_are_kept_and_place_the_polygons(case):
    case("geotiff-gcp-rpc-dateline")
    succeed("segment dateline.tif gcps.tif rpc.tif -r ref.tif mask.tif --polygons -o out")
    with rasterio.open("rpc.tif") as source, rasterio.open("out/rpc.tif") as result:
        assert result.rpcs.to_dict() == source.rpcs.to_dict()
    with rasterio.open("out/gcps.tif") as result:
        assert len(result.gcps[0]) == 4
    assert np.abs(corners_of("out/rpc.geojson") - [9, 45]).max() < 0.011
    assert np.abs(corners_of("out/gcps.geojson") - [9.0104, 44.9928]).max() < 0.011
    assert np.abs(corners_of("out/dateline.geojson")[:, 0]).min() > 179.9
    for name in ("dateline", "gcps", "rpc"):
        mask = read_labels(Path(f"out/{name}.tif"))
        areas = [row["area"] for row in measure(f"{name}.tif", f"out/{name}.geojson")]
        assert areas == pytest.approx([row["area"] for row in measure(f"{name}.tif", mask)], 0.01)


def test_no_data_of_zero_is_background(case):
    case("geotiff-mask-nodata-zero")
    succeed("segment target.tif -r ref.tif mask-nodata0.tif -o out")
    clean = fit([("ref.tif", "mask-plain.tif")]).predict("target.tif")
    np.testing.assert_array_equal(read_labels(Path("out/target.tif")), clean)
    assert iou(clean == 1, tifffile.imread("truth.tif") == 1) > 0.9
    assert fit([("ref.tif", "mask-nodata0-one-class.tif")]).classes == (1,)


def test_jp2_and_world_files_give_a_result_in_place(case):
    case("jp2-georeference-lost")
    names = "control.tif ortho.jp2 world.tif photo.jpg three-bands-not-marked-rgb.jp2"
    succeed(f"segment {names} torchgeo_B04.jp2 -r ref.tif mask.tif --polygons -o out")
    with rasterio.open("out/control.tif") as control:
        for name in names.split():
            with rasterio.open(f"out/{name[:-4]}.tif") as result:
                assert result.transform == control.transform
                assert (result.read() == control.read()).mean() > 0.9
    assert {row["unit"] for row in rows_of("out/fewshot-results.csv")} == {"meter²"}
    assert corners_of("out/photo.geojson").min() >= 500_000
    (row,) = measure("band15bit.jp2", np.ones((160, 160), "u1"))
    assert row["mean_intensity"] == pytest.approx(1781.4, abs=0.1)


def test_255_marks_pixels_to_ignore(case):
    case("labelme-void-255")
    assert "255 marks" in succeed("segment target.jpg -r ref.jpg mask-void.png -o out")
    found = read_labels(Path("out/target.png"))
    assert (found.max(), iou(found, Image.open("truth.png")) > 0.85) == (1, True)
    assert fit([("ref.jpg", "mask-void.png")], label_kind="classes").classes == (1, 255)


def test_a_mask_in_another_orientation_is_brought_onto_its_image(case):
    case("nifti-mask-other-orientation")
    succeed("segment target.nii.gz -r ref.nii.gz ref-liver-LAS.nii.gz -o out")
    found = np.asarray(nibabel.load("out/target.nii.gz").dataobj)
    assert iou(found, nibabel.load("target-liver.nii.gz").dataobj) > 0.87
    clean = fit([("ref.nii.gz", "ref-liver.nii.gz")]).predict("target.nii.gz")
    np.testing.assert_array_equal(found.T, clean)
    assert round(measure("ref.nii.gz", "ref-liver-LAS.nii.gz")[0]["mean_intensity"]) == 45


def test_the_root_of_bioformats2raw_opens(case):
    case("ome-zarr-layouts")
    labels = "converted.zarr/0/labels/nuclei"
    succeed(f"segment converted.zarr -r converted.zarr/0 {labels} -o out")
    assert iou(read_labels(Path("out/converted.zarr")), read_labels(Path(labels))) > 0.9


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["RGB", "BGR"])
def test_band_files_make_one_scene_in_the_references_order(case, order):
    case("one-file-per-band")
    with rasterio.open("ref-stacked.tif", "r+") as file:
        file.write(file.read()[order])
    assert "1 written" in succeed("segment scene -r ref-stacked.tif mask.tif -o out")
    found = read_labels(Path("out/T32.tif"))
    assert (found == tifffile.imread("truth.tif")).mean() > 0.93
    segmenter = fit([("ref-stacked.tif", "mask.tif")])
    np.testing.assert_array_equal(segmenter.predict("scene"), found)
    with pytest.raises(FewshotError, match="name them in place of their folder"):
        fit([("ref_B04.tif", "mask.tif")]).predict("scene")


def test_a_scene_of_other_bands_is_refused(case):
    case("one-file-per-band")
    segmenter = fit([("scene", "truth.tif")])
    assert "3 bands (B4, B3, B2)" in segmenter.summary
    Path("scene/T32_B02.tif").rename("scene/T32_B08.tif")
    (outcome,) = segment_files(segmenter, "scene", "out")
    assert "the bands B8, B4, B3, but the references have B4, B3, B2" in outcome.error


def test_masks_beside_images_and_subfolders_are_named(case, caplog):
    case("pairs-and-subfolders")
    said = succeed("segment data -r data/a.tif data/a_masks.tif -o out")
    assert ("b_masks.tif" in said, "day2" in said, "3 written" in said) == (True, True, True)
    assert "c.tif" in fewshot("measure data --masks data -o areas.csv").output
    assert [row["image"] for row in rows_of("areas.csv")] == ["a.tif", "b.tif"]
    segmenter = fit([("data/a.tif", "data/a_masks.tif")])
    outcomes = segment_files(segmenter, "data", "data/all", recursive=True)
    assert [outcome.source.stem for outcome in outcomes] == list("abcde")
    assert "b_masks.tif" in caplog.text
    assert len(segment_files(segmenter, "data", "data/all", recursive=True)) == 5


@pytest.mark.parametrize("name", ["mask-bilinear.png", "mask-halved.png"])
def test_a_soft_edge_is_cut_at_half(case, name):
    case("soft-edged-mask")
    succeed(f"segment target.jpg -r ref.jpg {name} -o out")
    found = read_labels(Path("out/target.png"))
    assert np.unique(found).tolist() == [0, 255]
    cut = np.where(np.asarray(Image.open(name)) > 127, 255, 0)
    np.testing.assert_array_equal(found, fit([("ref.jpg", cut)]).predict("target.jpg"))
    assert fit([("ref.jpg", np.asarray(Image.open(name)))]).classes == (255,)


def test_a_slide_and_nrrd_open_with_their_size(case):
    case("svs-nrrd")
    slide = open_image(Path("small.svs"))
    assert (slide.pixel_size, slide.note) == (pytest.approx((0.499e-6,) * 2), None)
    (outcome,) = segment_files(fit([scene(0)]), "small.svs", "slides")
    result = open_image(outcome.result)
    assert (result.shape, result.pixel_size) == ((16, 16), pytest.approx(slide.pixel_size))
    succeed("segment breast1_image.nrrd -r breast1_image.nrrd breast1_label.nrrd -o out")
    _, header = nrrd.read("breast1_image.nrrd")
    found, written = nrrd.read("out/breast1_image.nrrd")
    for key in ("space directions", "space origin"):
        np.testing.assert_allclose(written[key], header[key])
    assert found[nrrd.read("breast1_label.nrrd")[0] > 0].mean() > 0.7


def test_a_dim_channel_gets_its_own_contrast(case):
    case("three-channels-one-dim")
    succeed("segment target.tif -r ref.tif ref-mask.png -o out")
    assert iou(read_labels(Path("out/target.tif")), Image.open("target-mask.png")) > 0.87
    reference, target = (
        np.moveaxis(tifffile.imread(f"{it}.tif"), 0, -1) for it in ("ref", "target")
    )
    assert (
        iou(fit([(reference, "ref-mask.png")]).predict(target), Image.open("target-mask.png"))
        > 0.87
    )
