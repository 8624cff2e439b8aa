"""Helpers that several test modules share."""

import numpy as np
from skimage import data

from napari_fewshot.core.tile import LabelledTile, Tile

# Real weights at a small input size.
QUICK = {"preset": "light", "device": "cpu", "dino_size": 168, "sam_size": 224}
QUICK_MPA = {"preset": "light", "device": "cpu", "size": 168, "steps": 12}
QUICK_PROBE = {"preset": "light", "device": "cpu", "size": 224}
QUICK_BY_METHOD = {"probe": QUICK_PROBE, "cps": QUICK, "mpa": QUICK_MPA}


def iou(found, truth):
    found, truth = np.asarray(found) > 0, np.asarray(truth) > 0
    return (found & truth).sum() / (found | truth).sum()


def scene(seed, shape=(96, 128)):
    """Draw a red disc (label 3) and a green square (label 300) on noise, and their labels."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    row, other_row = random.integers(30, shape[0] - 30, 2)
    labels = np.zeros(shape, np.uint16)
    labels[np.hypot(rows - row, columns - 30) < 22] = 3
    labels[(abs(rows - other_row) < 20) & (abs(columns - shape[1] + 32) < 20)] = 300
    image = np.full((*shape, 3), 60.0)
    image[labels == 3], image[labels == 300] = (230, 40, 40), (40, 220, 90)
    return (image + random.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), labels


def textures(seed, side=160):
    """Make a grey picture of a disc of gravel on brick, and the disc's mask.

    Both regions have the same flat histogram, so only their texture tells them apart.
    """
    random = np.random.default_rng(seed)
    rows, columns = np.indices((side, side))
    row, column = random.integers(52, side - 52, 2)
    mask = np.hypot(rows - row, columns - column) < 46
    image = np.zeros((side, side), np.uint8)
    for region, photograph in ((mask, data.gravel()), (~mask, data.brick())):
        top, left = random.integers(0, len(photograph) - side, 2)
        values = photograph[top : top + side, left : left + side][region]
        ranks = np.argsort(np.argsort(values, kind="stable"))
        image[region] = 255 * (ranks + 0.5) / len(ranks)
    return image, mask


def as_tile(image):
    """Wrap an 8-bit grey or RGB picture as a method gets it."""
    pixels = np.atleast_3d(image)
    rgb = np.broadcast_to(pixels, (*image.shape[:2], 3)).copy()
    return Tile(pixels, np.ones(image.shape[:2], bool), rgb)


def as_reference(image, labels, known=None):
    """Wrap a picture and its labels as a method learns from them. By default, all are known."""
    if known is None:
        known = np.ones(labels.shape, bool)
    masks = np.stack([(labels == value) & known for value in np.unique(labels[labels > 0])])
    return LabelledTile(as_tile(image), masks, known)


def abdomen(seed, shape=(7, 64, 80)):
    """Draw a CT in Hounsfield units with one faint organ, and its mask. It has no symmetry."""
    random = np.random.default_rng(seed)
    slices, rows, columns = np.indices(shape) / np.reshape(shape, (3, 1, 1, 1))
    row, column = 0.42 + random.uniform(-0.04, 0.04), 0.32 + random.uniform(-0.04, 0.04)
    is_organ = np.hypot(np.hypot(rows - row, columns - column), (slices - 0.45) / 4) < 0.17
    scan = np.where(np.hypot(rows - 0.5, columns - 0.5) < 0.45, 0, -1000)
    scan[is_organ] = 70
    scan[np.hypot(rows - 0.78, columns - 0.55) < 0.08] = 800
    return (scan + random.normal(0, 10, shape)).astype(np.int16), is_organ.astype(np.uint8)


def balls(shape, centres, radius, depth_step=2.5):
    """Make the mask of some balls, in a volume whose planes are `depth_step` pixels apart."""
    places = np.moveaxis(np.indices(shape), 0, -1)
    distances = [np.linalg.norm((places - at) * (depth_step, 1, 1), axis=-1) for at in centres]
    return np.min(distances, axis=0) < radius


def organs(seed, twin_radius=11):
    """Draw a volume with an organ and a twin on other planes. Return it and their two masks."""
    from scipy.ndimage import gaussian_filter

    random = np.random.default_rng(seed)
    shape = (22, 64, 64)
    organ = balls(shape, [(7, 26 + 3 * seed, 24)], 13)
    twin = balls(shape, [(17, 34, 40)], twin_radius)
    tissue = 70 + 200 * gaussian_filter(random.normal(size=shape), (1.5, 2.5, 2.5))
    volume = np.where(organ | twin, 170, tissue) + random.normal(0, 4, shape)
    return volume.clip(0, 250).astype(np.uint8), organ, twin


def only_planes(labels, *numbers):
    """Keep the labels of some planes, and leave the others unpainted."""
    kept = np.zeros(labels.shape, np.uint16)
    kept[list(numbers)] = labels[list(numbers)]
    return kept
