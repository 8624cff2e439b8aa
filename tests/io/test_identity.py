import pickle
import shutil
from uuid import uuid4

import numpy as np
import pytest
import tifffile

from napari_fewshot import FewshotError
from napari_fewshot.core.identity import signature
from napari_fewshot.core.region import Box
from napari_fewshot.io.deferred import ImageHeader, deferred_image
from napari_fewshot.io.reading import each_image_once, list_images, open_image
from napari_fewshot.io.writing import write_labels

STACK = np.random.default_rng(0).integers(0, 255, (2, 300, 200), np.uint8)


def write_multi_file_ome_tiff(folder, stack):
    uuids = [f"urn:uuid:{uuid4()}" for _ in stack]
    members = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.ome.tif">{uuid}</UUID></TiffData>'
        for z, uuid in enumerate(uuids)
    )
    depth, height, width = stack.shape
    for z, uuid in enumerate(uuids):
        xml = (
            f'<?xml version="1.0"?><OME UUID="{uuid}" '
            'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
            '<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeC="1" SizeT="1" '
            f'SizeZ="{depth}" SizeY="{height}" SizeX="{width}">{members}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"{z}.ome.tif", stack[z], description=xml, metadata=None)


@pytest.mark.parametrize("suffix", [".tif", ".nii", ".zarr"])
def test_identity_follows_the_content_and_not_the_name(tmp_path, suffix):
    first = tmp_path / f"first{suffix}"
    write_labels(first, STACK)
    identity = open_image(first).identity
    renamed = shutil.move(first, tmp_path / f"renamed{suffix}")
    assert open_image(renamed).identity == identity
    changed = STACK.copy()
    changed[-1, -1, -1] ^= 1
    write_labels(first, changed)
    assert open_image(first).identity != identity


def test_identity_notices_a_changed_member_of_a_multi_file_ome_tiff(tmp_path):
    write_multi_file_ome_tiff(tmp_path, STACK)
    image = open_image(tmp_path / "0.ome.tif")
    np.testing.assert_array_equal(image.array, STACK)
    assert each_image_once(list_images(tmp_path)) == [image.source]
    identity = image.identity
    assert open_image(tmp_path / "1.ome.tif").identity == identity

    pixels = tifffile.memmap(tmp_path / "1.ome.tif", page=0)
    pixels[0, 0] ^= 1
    pixels.flush()
    assert open_image(tmp_path / "0.ome.tif").identity != identity


def defer(path):
    image = open_image(path)
    return deferred_image(image.source, signature(image.source.files), ImageHeader.of(image))


@pytest.mark.parametrize("suffix", [".tif", ".nii.gz", ".zarr"])
def test_a_deferred_region_is_pickled_without_its_pixels(tmp_path, suffix):
    write_labels(tmp_path / f"a{suffix}", STACK)
    region = defer(tmp_path / f"a{suffix}").plane((1,)).with_box(Box(5, 9, 40, 30))
    region.read()  # Having been opened must not make it heavier.
    pickled = pickle.dumps(region)
    assert len(pickled) < STACK.nbytes / 20
    copy = pickle.loads(pickled)
    np.testing.assert_array_equal(copy.read()[..., 0], STACK[1, 5:40, 9:30])
    assert copy.image.axes == region.image.axes


def test_a_deferred_image_refuses_a_file_that_now_has_another_shape(tmp_path):
    write_labels(tmp_path / "a.tif", STACK)
    image = defer(tmp_path / "a.tif")
    write_labels(tmp_path / "a.tif", STACK[:, 1:])
    with pytest.raises(FewshotError, match="has changed"):
        image.plane((0,)).read()
