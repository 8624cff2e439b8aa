"""Write inputs for timing: patches of scikit-image's gravel on its grass.

No setting was chosen on them.
Each writer fills a folder with `images/`, `reference.tif` and `labels.png`.
"""

from functools import partial

import numpy as np
import rasterio
import tifffile
from PIL import Image
from skimage import data

BACKGROUND_SHARE = 0.8
GRAVEL_OFFSET = 0.45
TEXTURE_SIDE = 512
RADIUS_AT_FULL_DETAIL = 60  # The textures are enlarged for larger patches.
COLOUR_GAMMAS = np.float32([1, 0.7, 1.4])


def draw(seed, shape, radius):
    """Return a grey picture in 0..1 with patches of about `radius`, and their mask."""
    random = np.random.default_rng(seed)
    grid_shape = np.ceil(np.divide(shape, 2 * radius)).astype(int) + 1
    noise = random.normal(size=grid_shape).astype(np.float32)
    field = np.array(Image.fromarray(noise).resize(shape[::-1], Image.Resampling.BICUBIC))
    mask = field > np.quantile(field[::8, ::8], BACKGROUND_SHARE)
    zoom = max(radius // RADIUS_AT_FULL_DETAIL, 1)
    rows = (np.arange(shape[0]) // zoom + random.integers(TEXTURE_SIDE)) % TEXTURE_SIDE
    columns = (np.arange(shape[1]) // zoom + random.integers(TEXTURE_SIDE)) % TEXTURE_SIDE
    gravel = data.gravel()[np.ix_(rows, columns)] / np.float32(255)
    grass = data.grass()[np.ix_(rows, columns)] / np.float32(255)
    return np.where(mask, GRAVEL_OFFSET + gravel / 2, grass / 2), mask


def write_photos(folder, count, shape):
    """Write colour JPEGs."""
    for seed in range(count + 1):
        grey, mask = draw(seed, shape, shape[0] // 6)
        photo = Image.fromarray((grey[..., None] ** COLOUR_GAMMAS * 255).astype(np.uint8))
        if seed == 0:
            photo.save(folder / "reference.tif")
            Image.fromarray(mask).save(folder / "labels.png")
        else:
            photo.save(folder / f"images/{seed:03}.jpg")


def write_stack(folder, count, shape):
    """Write one 16-bit TIFF of many planes."""
    planes = ((draw(seed, shape, 20)[0] * 4000).astype(np.uint16) for seed in range(count + 1))
    tifffile.imwrite(folder / "reference.tif", next(planes))
    tifffile.imwrite(
        folder / "images/stack.tif",
        planes,
        shape=(count, *shape),
        dtype=np.uint16,
        metadata={"axes": "ZYX"},
    )
    Image.fromarray(draw(0, shape, 20)[1]).save(folder / "labels.png")


def write_scene(folder, side):
    """Write one GeoTIFF of six bands."""
    for name, size in {"images/scene.tif": side, "reference.tif": 512}.items():
        grey, mask = draw(size, (size, size), 40)
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
        profile = {
            "driver": "GTiff",
            "height": size,
            "width": size,
            "count": 6,
            "dtype": "uint16",
            "tiled": True,
        }
        with rasterio.open(folder / name, "w", **profile, **place) as file:
            for band in range(1, 7):
                file.write((grey ** (band / 3) * 9000).astype(np.uint16), band)
    Image.fromarray(mask).save(folder / "labels.png")


INPUTS = {
    "photos": partial(write_photos, count=100, shape=(480, 640)),
    "large-photos": partial(write_photos, count=10, shape=(3000, 4000)),
    "stack": partial(write_stack, count=100, shape=(768, 768)),
    "scene": partial(write_scene, side=4000),
}
