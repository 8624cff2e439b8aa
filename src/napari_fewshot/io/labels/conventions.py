"""What a mask file's values mean, where other programs do not keep 0 for the background."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from napari_fewshot.core.arrays import Array, border_of
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.core.reference import LabelledImage
from napari_fewshot.io.soft_edges import hardened
from napari_fewshot.io.writing import SOFTWARE

_WHITE = 255
_ROUNDING = 0.02
_HEADER_BYTES = 8192
_MAX_CLASS_BESIDE_IGNORE = 60
"""Above it, values are greys that were spread to be seen, and 255 is just the last."""
_MIN_BORDER_OF_A_BACKGROUND = 0.6
_MIN_BORDER_OF_WHITE_PAPER = 0.99
_MIN_BORDER_IN_EVERY_MASK = 0.4
_BACKGROUND_GUESS = Guess(
    "The colour along the mask's border is background", "label_kind", "classes"
)
_WHITE_GUESS = Guess("White is the class, though it fills most of the mask")
_BACKGROUND_GUESSES = (_BACKGROUND_GUESS, _WHITE_GUESS)


def by_convention(labelled: LabelledImage, path: Path) -> LabelledImage:
    """Give a mask hard edges and a background of 0, and mask what it says to ignore."""
    labels = labelled.labels
    if not isinstance(labels, np.ndarray) or labelled.class_names or _is_ours(path):
        return labelled
    values = np.ma.filled(labels, 0)
    is_unknown = np.ma.getmaskarray(labels)
    if values.dtype.kind == "f":  # GIS programs leave NaN outside the polygons.
        is_unknown = is_unknown | np.isnan(values)
        values = np.where(is_unknown, 0, values)
        if np.allclose(values, values.round(), atol=_ROUNDING):  # As NIfTI's scaling leaves them.
            values = values.round()
    guesses = list(labelled.guesses)
    background = None
    hard = hardened(values)
    if hard is not None:
        values = hard
        guesses.append(soft_edges_guess())
    present = np.unique(values[~is_unknown]).tolist()

    if (ignored := _ignored_value(present)) is not None:
        is_unknown = is_unknown | (values == ignored)
        values = np.where(is_unknown, 0, values)
        guesses.append(_literal(f"{ignored:g} marks pixels to ignore"))
    elif not (is_unknown.any() or labelled.image.is_map):
        background = _background(values, present, path)
        if background is not None:
            values = _swapped(values, background)
            guesses.append(_BACKGROUND_GUESS)
        elif present == [0, _WHITE] and values.ndim == 2 and _is_mostly_white(values):
            guesses.append(_WHITE_GUESS)
    cleaned = np.ma.masked_array(values, is_unknown) if is_unknown.any() else values
    return replace(labelled, labels=cleaned, guesses=tuple(guesses), swapped_value=background)


def with_one_background(pairs: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Give masks that were saved alike one background, where their borders alone would not."""
    value = next((pair.swapped_value for pair in pairs if pair.swapped_value), None)
    others = [
        pair
        for pair in pairs
        if value
        and pair.swapped_value is None
        and _is_plain_plane(pair)
        and value in pair.labels[:]
    ]
    if value is None or not others:
        return list(pairs)
    shares = [(border_of(pair.labels[:]) == value).mean() for pair in others]
    is_background = min(shares) >= _MIN_BORDER_IN_EVERY_MASK
    to_swap = others if is_background else [it for it in pairs if it.swapped_value == value]
    agreed = []
    for pair in pairs:
        if pair in to_swap:
            guesses = tuple(guess for guess in pair.guesses if guess not in _BACKGROUND_GUESSES)
            pair = replace(pair, labels=_swapped(pair.labels[:], value), guesses=guesses)
        agreed.append(pair)
    return agreed


def soft_edges_guess() -> Guess:
    """Say that a mask's greys were not taken for classes."""
    return _literal("Greys along the mask's edges are cut at half")


def _literal(text: str) -> Guess:
    return Guess(text, "label_kind", "classes")


def _is_plain_plane(pair: LabelledImage) -> bool:
    return type(pair.labels) is np.ndarray and pair.labels.ndim == 2 and not pair.class_names


def _swapped(values: Array, background: int) -> Array:
    """Make the background 0. A black object takes the value that it gives up."""
    swapped = values.copy()
    swapped[values == 0] = background
    swapped[values == background] = 0
    return swapped


def _is_mostly_white(values: Array) -> bool:
    along_border = (border_of(values) == _WHITE).mean()
    return bool(min(along_border, (values == _WHITE).mean()) >= _MIN_BORDER_OF_A_BACKGROUND)


def _is_ours(path: Path) -> bool:
    """Our own results mean what they say, whatever they look like."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        return SOFTWARE.encode() in file.read(_HEADER_BYTES)


def _ignored_value(present: list[float]) -> float | None:
    """Find Pascal VOC's 255 above a few small classes, or the -1 of labelme's arrays."""
    if len(present) < 3:
        return None
    if present[0] == -1:
        return -1
    are_few = len(present) <= MAX_CLASSES + 2 and present[-2] <= _MAX_CLASS_BESIDE_IGNORE
    # White is 63 among colours, so 255 is never a colour's code.
    return _WHITE if present[-1] == _WHITE and are_few else None


def _background(values: Array, present: list[float], path: Path) -> int | None:
    """Find a background that is not 0, by what lies along the border."""
    if values.ndim != 2 or not 2 <= len(present) <= MAX_CLASSES + 1:
        return None
    border = border_of(values)
    found, counts = np.unique(border, return_counts=True)
    usual = int(found[counts.argmax()])
    share = counts.max() / len(border)
    if usual == 0 or share < _MIN_BORDER_OF_A_BACKGROUND:
        return None
    colour, has_black = _colour_of(path, values, usual)
    if colour is None:
        return None
    if not has_black or colour == (0, 0, 0):
        return usual
    is_paper = colour == (_WHITE,) * 3 and share >= _MIN_BORDER_OF_WHITE_PAPER
    return usual if is_paper and (values == usual).mean() > 0.5 else None


def _colour_of(path: Path, values: Array, value: int) -> tuple[tuple[int, ...] | None, bool]:
    """Return how a value looks, if the mask is a picture, and whether it shows any black."""
    try:
        with PIL.Image.open(path) as file:
            is_grey = file.mode in ("L", "I;16", "I", "F")
            colours = np.asarray(PIL.ImageOps.exif_transpose(file).convert("RGB"))
    except (OSError, ValueError):  # A volume, or a TIFF that only tifffile reads.
        return None, False
    # Small numbers are a land-cover map's or ilastik's classes, which have no background.
    if colours.shape[:2] != values.shape or (is_grey and values.max() <= _MAX_CLASS_BESIDE_IGNORE):
        return None, False
    first = np.unravel_index(np.argmax(values == value), values.shape)
    return tuple(colours[first].tolist()), bool((~colours.any(axis=-1)).any())
