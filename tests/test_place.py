"""The mask in the world does not depend on how the image, the mask or the target is stored."""

import itertools
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import nibabel
import nrrd
import numpy as np
import pytest
import rasterio
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from nibabel.processing import resample_from_to
from rasterio.warp import calculate_default_transform, reproject
from support import abdomen, iou, scene

from napari_fewshot import FewshotError, fit, measure, segment_files
from napari_fewshot.io.labels import labels_for
from napari_fewshot.io.reading import open_image

SMALL = {"size": 168, "device": "cpu"}
AFFINE = nibabel.affines.from_matvec(np.diag([-1.0, -1.0, 4.0]), [31, 12, -70])
ORDERS = list(itertools.permutations(range(3)))


class Storage(NamedTuple):
    order: tuple = (0, 1, 2)
    flips: tuple = (1, 1, 1)
    dtype: str = "int16"
    gain: float = 1
    offset: float = 0
    padding: tuple = ((0, 0), (0, 0))
    suffix: str = ".nii"


layouts = {
    "order": st.sampled_from(ORDERS),
    "flips": st.tuples(*[st.sampled_from([1, -1])] * 3),
    "padding": st.tuples(*[st.tuples(st.integers(0, 30), st.integers(0, 30))] * 2),
    "suffix": st.sampled_from([".nii", ".nrrd"]),
}
masks = st.builds(
    Storage,
    gain=st.just(1),
    offset=st.just(0),
    dtype=st.sampled_from(["uint8", "int32", "float32"]),
    **layouts,
)
scans = st.builds(
    Storage,
    dtype=st.sampled_from(["int32", "float32", "float64"]),
    gain=st.sampled_from([1, 3, 40]),
    offset=st.sampled_from([0, 1024, 5000]),
    **layouts,
)


def save(path, values, storage=Storage(), padding_value=0, affine=AFFINE):  # noqa: B008
    """Write (slices, rows, columns) so that each voxel keeps its place in the world."""
    values = values.T.astype(float) * storage.gain + storage.offset
    values = np.pad(values, [*storage.padding, (0, 0)], constant_values=padding_value)
    shift = nibabel.affines.from_matvec(np.eye(3), [-pair[0] for pair in storage.padding] + [0])
    volume = nibabel.Nifti1Image(values.astype(storage.dtype), affine @ shift)
    volume = volume.as_reoriented(np.column_stack([storage.order, storage.flips]))
    path = path.with_suffix(storage.suffix)
    if storage.suffix == ".nii":
        volume.to_filename(path)
    else:
        place = {"space directions": volume.affine[:3, :3].T, "space origin": volume.affine[:3, 3]}
        nrrd.write(str(path), np.asarray(volume.dataobj), place | {"space": "RAS"})
    return path


def in_world(path, shape):
    """Read a result with its format's own library, onto the first grid."""
    if path.suffix == ".nrrd":
        values, header = nrrd.read(str(path))
        in_lps = nibabel.affines.from_matvec(header["space directions"].T, header["space origin"])
        volume = nibabel.Nifti1Image(values, np.diag([-1, -1, 1, 1]) @ in_lps)
    else:
        volume = nibabel.load(path)
    return np.asarray(resample_from_to(volume, (shape[::-1], AFFINE), order=0).dataobj).T


def segment(image=Storage(), mask=Storage(), target=Storage()):  # noqa: B008
    (scan, labels), (other, _) = abdomen(0), abdomen(1)
    labels[[0, 1, 3, 5, 6]] = 0
    with TemporaryDirectory() as name:
        folder = Path(name)
        pair = save(folder / "a", scan, image, -99_999), save(folder / "a-mask", labels, mask)
        file = save(folder / "b", other, target, -99_999)
        (outcome,) = segment_files(fit([pair], **SMALL), file, folder / "out")
        assert outcome.result, outcome.error
        assert open_image(outcome.result).shape == open_image(file).shape
        return in_world(outcome.result, other.shape)


@pytest.fixture(scope="module")
def clean():
    found = segment()
    assert iou(found, abdomen(1)[1]) > 0.8
    return found


@settings(max_examples=20, phases=[Phase.generate])
@given(scans, masks, scans)
def test_a_volume_s_mask_does_not_depend_on_how_anything_is_stored(clean, image, mask, target):
    assert iou(segment(image, mask, target), clean) > 0.97


@settings(max_examples=10, phases=[Phase.generate])
@given(*[st.tuples(layouts["order"], layouts["flips"]).map(lambda it: Storage(*it))] * 3)
def test_axis_order_and_flips_change_no_voxel(clean, image, mask, target):
    np.testing.assert_array_equal(segment(image, mask, target), clean)


@given(masks, st.integers(1, 3))
def test_a_mask_on_any_grid_gives_the_same_labels(mask, fineness):
    scan, labels = abdomen(0)
    finer = labels.repeat(fineness, 1).repeat(fineness, 2)
    corner = (1 / fineness - 1) / 2
    grid = nibabel.affines.from_matvec(np.diag([1 / fineness] * 2 + [1]), [corner, corner, 0])
    with TemporaryDirectory() as name:
        image = open_image(save(Path(name, "a"), scan))
        placed = labels_for(image, save(Path(name, "b"), finer, mask, affine=AFFINE @ grid))
    np.testing.assert_array_equal(placed.labels, labels)


def test_what_a_mask_does_not_cover_is_unknown_and_one_that_lies_elsewhere_is_refused(tmp_path):
    scan, labels = abdomen(0)
    image = open_image(save(tmp_path / "a", scan))
    placed = labels_for(image, save(tmp_path / "part", labels[:4, :40])).labels
    assert (placed.count(), placed.sum()) == (4 * 40 * 80, labels[:4, :40].sum())
    elsewhere = AFFINE @ nibabel.affines.from_matvec(np.eye(3), [500, 0, 0])
    with pytest.raises(FewshotError, match="lies nowhere on its image"):
        labels_for(image, save(tmp_path / "far", labels, affine=elsewhere))
    unplaced = labels_for(image, save(tmp_path / "script", labels, affine=np.eye(4)))
    np.testing.assert_array_equal(unplaced.labels, labels)
    assert "voxel by voxel" in unplaced.guesses[0].text


def test_the_planes_that_were_painted_are_learned_from(tmp_path):
    scan, labels = abdomen(0, (48, 64, 80))
    painted = labels * (np.arange(64) == 26)[:, None]
    cubes = {"affine": nibabel.affines.from_matvec(np.eye(3), [1, 2, 3])}
    pair = save(tmp_path / "a", scan, **cubes), save(tmp_path / "b", painted, **cubes)
    segmenter = fit([pair], **SMALL)
    assert "1 reference; 1 class (1); grey; coronal planes of 48 x 80 px" in segmenter.summary
    assert iou(segmenter.predict(pair[0])[:, 22:30], labels[:, 22:30]) > 0.8
    assert "sagittal planes" in fit([pair], planes="sagittal", **SMALL).summary


@pytest.mark.parametrize("order", ORDERS)
def test_a_few_slices_may_be_stored_along_any_axis(tmp_path, order):
    scan, labels = (each[2:5] for each in abdomen(0))
    pair = save(tmp_path / "a", scan, Storage(order)), save(tmp_path / "b", labels)
    (outcome,) = segment_files(fit([pair], **SMALL), pair[0], tmp_path / "out")
    assert iou(in_world(outcome.result, scan.shape), labels) > 0.85


def test_a_result_that_an_editor_saved_in_another_order_is_taken_in_rightly(tmp_path):
    scan, labels = abdomen(0)
    pair = save(tmp_path / "a", scan), save(tmp_path / "a-mask", labels)
    segmenter = fit([pair], **SMALL)
    (first,) = segment_files(segmenter, pair[0], tmp_path / "out", polygons=True)
    save(first.result, labels, Storage(flips=(-1, 1, -1), dtype="uint8"))
    (second,) = segment_files(segmenter, pair[0], tmp_path / "out", polygons=True)
    assert second.status == "kept"
    traced = labels_for(open_image(pair[0]), tmp_path / "out" / "a.geojson")
    np.testing.assert_array_equal(traced.labels, labels)


NORTH_UP = np.array([[10, 0, 500_000], [0, -10, 5_000_000], [0, 0, 1.0]])


def save_scene(path, values, transposes=False, flips=(False, False), crs="EPSG:32632", at=NORTH_UP):
    values = np.atleast_3d(values)
    for axis in np.flatnonzero(flips):
        mirror = np.eye(3)
        mirror[1 - axis, [1 - axis, 2]] = -1, values.shape[axis]
        values, at = np.flip(values, axis), at @ mirror
    if transposes:
        values, at = values.swapaxes(0, 1), at[:, [1, 0, 2]]
    size = dict(zip(("height", "width", "count"), values.shape, strict=True))
    place = {"crs": crs, "transform": rasterio.Affine(*at.ravel()[:6])}
    with rasterio.open(path, "w", driver="GTiff", dtype=values.dtype, **size, **place) as file:
        file.write(np.moveaxis(values, -1, 0))
    return path


turns = st.tuples(st.booleans(), st.tuples(st.booleans(), st.booleans()))


@settings(max_examples=8)
@given(turns, turns, turns)
def test_a_scene_s_mask_does_not_depend_on_which_way_up_anything_is(image, mask, target):
    def on_the_map(image, mask, target):
        with TemporaryDirectory() as name:
            folder = Path(name)
            pair = [
                save_scene(folder / f"{it}.tif", values, *turn)
                for it, values, turn in zip("ab", scene(0), (image, mask), strict=True)
            ]
            file = save_scene(folder / "c.tif", scene(1)[0], *target)
            (outcome,) = segment_files(fit([pair], **SMALL), file, folder / "out")
            found = np.zeros((96, 128), np.uint16)
            with rasterio.open(outcome.result) as result:
                grid = rasterio.Affine(*NORTH_UP.ravel()[:6])
                reproject(rasterio.band(result, 1), found, dst_transform=grid, dst_crs=result.crs)
            return found

    found = on_the_map(image, mask, target)
    np.testing.assert_array_equal(found, on_the_map((), (), ()))
    assert (found == scene(1)[1]).mean() > 0.98


def test_a_mask_in_another_crs_is_warped_and_its_corners_are_unknown(tmp_path):
    pixels, labels = scene(0)
    image = save_scene(tmp_path / "a.tif", pixels)
    with rasterio.open(save_scene(tmp_path / "b.tif", labels[:, :70])) as mask:
        grid, width, height = calculate_default_transform(
            mask.crs, "EPSG:4326", 280, 384, *mask.bounds
        )
        warped = np.zeros((height, width), np.uint16)
        reproject(rasterio.band(mask, 1), warped, dst_transform=grid, dst_crs="EPSG:4326")
    at = np.reshape(tuple(grid), (3, 3))
    file = save_scene(tmp_path / "c.tif", warped, crs="EPSG:4326", at=at)
    placed = labels_for(open_image(image), file).labels
    np.testing.assert_array_equal(placed[:, :69], labels[:, :69])
    assert placed.mask[:, 72:].all()
    assert measure(image, file)[0]["area"] == 100 * np.count_nonzero(labels == 3)
    with pytest.raises(FewshotError, match="lies nowhere"):
        measure(image, save_scene(tmp_path / "d.tif", labels, crs="EPSG:32633"))
