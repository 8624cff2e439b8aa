"""Series, enhanced files, compressions and padding."""

import shutil

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from support import abdomen
from work import predict

from napari_fewshot import FewshotError, fit, segment_files
from napari_fewshot.batch.inputs import find_inputs
from napari_fewshot.batch.measuring import measure_files
from napari_fewshot.io.labels import labels_for
from napari_fewshot.io.reading import images_in, open_image
from napari_fewshot.io.writing import write_labels
from napari_fewshot.objects.measurements import table_of
from napari_fewshot.session.project import Project

SCAN, LABELS = abdomen(0)


def dataset_of(stored, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
    dataset.set_pixel_data(stored, "MONOCHROME2", 16)
    dataset.update(attributes)
    return dataset


def write_series(folder, scan=SCAN, series="1.2", prefix="", **attributes):
    """Write slices whose names are in no order, and whose intercepts differ."""
    folder.mkdir(exist_ok=True)
    for number, plane in enumerate(scan):
        place = {
            "SeriesInstanceUID": series,
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "ImagePositionPatient": [5, 6, 3 * number],
            "PixelSpacing": [0.5, 0.8],
            "SliceThickness": 9,
            "RescaleSlope": 1,
            "RescaleIntercept": -2000 - number,
            "PatientName": "Doe^Jane",
        }
        dataset = dataset_of((plane + 2000 + number).astype(np.uint16), **place | attributes)
        dataset.save_as(folder / f"{prefix}IM{number * 3 % len(scan)}", enforce_file_format=True)
    return folder


def test_a_series_is_ordered_by_position_and_rescaled_slice_by_slice(tmp_path):
    folder = write_series(tmp_path / "ct")
    shutil.copy(folder / "IM3", folder / "IM3 copy")
    image = open_image(folder)
    np.testing.assert_array_equal(image.array, SCAN)
    assert [axis.spacing for axis in image.axes] == pytest.approx([3e-3, 0.5e-3, 0.8e-3])
    assert image.directions == ("superior", "posterior", "left")
    assert len(images_in(folder)) == 1


def test_each_series_of_a_folder_gets_a_result_and_a_localiser_stays_apart(tmp_path):
    folder = write_series(tmp_path / "study", SeriesNumber=2)
    write_series(folder, SCAN[:4], "1.3", "B", SeriesNumber=5)
    write_series(folder, SCAN[:1], prefix="C", ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    outcomes = segment_files(fit([(SCAN[3], LABELS[3])], size=168), folder, tmp_path / "out")
    names = {outcome.result.name for outcome in outcomes}
    assert names == {"series 2.nii.gz", "series 5.nii.gz", "CIM0.tif"}
    result = nibabel.load(tmp_path / "out" / "series 2.nii.gz")
    np.testing.assert_allclose(
        result.affine[:3], [[-0.8, 0, 0, -5], [0, -0.5, 0, -6], [0, 0, 3, 0]]
    )
    assert b"Doe" not in result.to_bytes()
    with pytest.raises(FewshotError, match="holds 2 series"):
        open_image(folder)
    project = Project(tmp_path / "out")
    project.close()
    assert sorted(each.image.plane_count for each in project.annotations) == [1, 4, 7]


def test_a_missing_slice_is_named_as_the_cause(tmp_path):
    (write_series(tmp_path / "ct") / "IM2").unlink()
    with pytest.raises(FewshotError, match="not evenly spaced"):
        open_image(tmp_path / "ct")


def test_repeats_of_each_position_make_a_time_axis(tmp_path):
    write_series(tmp_path, SCAN[:4] + 9, prefix="A", TriggerTime=40)
    write_series(tmp_path, SCAN[:4], prefix="B", TriggerTime=0)
    image = open_image(tmp_path)
    assert [axis.name for axis in image.axes] == list("tzyx")
    np.testing.assert_array_equal(image.array, [SCAN[:4], SCAN[:4] + 9])


def test_slices_that_were_worked_on_one_by_one_stay_so(tmp_path):
    folder = write_series(tmp_path / "ct")
    segmenter = fit([(SCAN[3], LABELS[3])], size=168)
    segment_files(segmenter, sorted(folder.iterdir()), tmp_path / "out")
    outcomes = segment_files(segmenter, folder, tmp_path / "out")
    assert [outcome.status for outcome in outcomes] == ["already done"] * 7


def test_an_enhanced_file_is_rescaled_and_placed_by_its_frames_own_groups(tmp_path):
    def item(**attributes):
        (made := pydicom.Dataset()).update(attributes)
        return made

    groups = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.8])],
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, -2 * number])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
            PixelValueTransformationSequence=[item(RescaleSlope=number + 1, RescaleIntercept=-5)],
        )
        for number in range(3)
    ]
    dataset = dataset_of(np.full((3, 8, 8), 10, np.uint16), PerFrameFunctionalGroupsSequence=groups)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    image = open_image(tmp_path / "a.dcm")
    assert image.array[:, 0, 0].tolist() == [5, 15, 25]
    assert [axis.spacing for axis in image.axes] == pytest.approx([2e-3, 0.5e-3, 0.8e-3])
    assert image.directions[0] == "inferior"


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda it: imagecodecs.jpeg8_encode(it, lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.HTJ2KLossless, lambda it: imagecodecs.htj2k_encode(it, reversible=True)),
    ],
    ids=["JPEG", "JPEG-LS", "HTJ2K"],
)
def test_lossless_compressions_keep_negative_values(tmp_path, syntax, encode):
    plane = SCAN[3]
    dataset = dataset_of(plane)
    dataset.file_meta.TransferSyntaxUID = syntax
    stored = plane if syntax == uid.HTJ2KLossless else plane.view(np.uint16)
    dataset.PixelData = encapsulate([bytes(encode(stored))])
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    np.testing.assert_array_equal(open_image(tmp_path / "a.dcm").array, plane)


def test_padding_is_masked_where_it_reaches_the_edge(tmp_path):
    plane = SCAN[3].copy()
    plane[:9, :9] = plane[30, 40] = -2000
    dataset = dataset_of(plane)
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    mask = open_image(tmp_path / "a.dcm").plane().read().mask
    assert mask.sum() == mask[:9, :9].sum() == 81


def test_a_tilted_series_keeps_its_shear_and_fits_a_mask_that_lost_it(tmp_path):
    folder = write_series(tmp_path / "ct")
    for file in folder.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.ImagePositionPatient[1] += dataset.ImagePositionPatient[2] / 2
        dataset.save_as(file)
    image = open_image(folder)
    write_labels(tmp_path / "a.nii", LABELS, image)
    result = nibabel.load(tmp_path / "a.nii")
    np.testing.assert_allclose(result.get_sform()[:3, 2], [0, -1.5, 3])
    np.testing.assert_allclose(result.get_qform()[:3, 1:3], [[0, 0], [-0.5, 0], [0, 3]], atol=1e-6)
    nibabel.Nifti1Image(LABELS.T, result.get_qform()).to_filename(tmp_path / "b.nii")
    for name in ("a.nii", "b.nii"):
        np.testing.assert_array_equal(labels_for(image, tmp_path / name).labels, LABELS)


def test_measuring_tells_like_named_series_apart_and_reads_a_project_s_planes(tmp_path):
    folders = []
    for number in range(2):
        (tmp_path / f"patient {number}").mkdir()
        folders.append(write_series(tmp_path / f"patient {number}" / "DICOM", SCAN + number))
    segment_files(fit([(SCAN[3], LABELS[3])], size=168), folders, tmp_path / "out")
    sources = find_inputs(folders).sources
    rows = table_of(measure_files(sources, tmp_path / "out", "classes", None, {}).measured)
    assert {row["image"] for row in rows} == set(map(str, folders))
    project = Project(folders[0])
    predict(project.annotations[0], LABELS[3], 3)
    project.close()
    masks = folders[0] / "fewshot-project" / "masks"
    (row,) = table_of(measure_files(sources[:1], masks, "objects", None, {}).measured)
    assert (row["plane"], row["area"]) == (3, pytest.approx(LABELS[3].sum() * 0.4))
