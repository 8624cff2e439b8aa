"""Say in plain words what a fit took for what."""

from collections.abc import Callable, Sequence

from napari_fewshot.core.guess import Guess
from napari_fewshot.core.image import Image
from napari_fewshot.pipeline.header import Header
from napari_fewshot.pipeline.training import TrainingTiles

Spelling = Callable[[Guess], str]
"""How one interface writes the option that overrules a guess."""

_MAX_CLASSES_NAMED = 8


def in_python(guess: Guess) -> str:
    """Write an option as an argument of `fit`."""
    return f"{guess.option}={None if guess.value == 'none' else guess.value!r}"


def summarise(header: Header, spell: Spelling = in_python) -> str:
    """Return a line of facts, and a second with the guesses if there were any."""
    facts = [_classes(header), _channels(header), _scale(header), _contrast(header)]
    if header.reference_count:
        facts.insert(0, _counted(header.reference_count, "reference", "references"))
    line = "; ".join(filter(None, facts)) + "."
    guesses = [
        f"{guess.text} (or set {spell(guess)})." if guess.option else f"{guess.text}."
        for guess in header.guesses
    ]
    return f"{line}\n{' '.join(guesses)}" if guesses else line


def guesses_about_images(
    training: TrainingTiles, images: Sequence[Image], *, is_cut: bool
) -> list[Guess]:
    """List what was guessed about the images, as opposed to their labels."""
    guesses = []
    if guessed := [image for image in images if image.has_guessed_axes and image.channels > 1]:
        text = f"Axis {guessed[0].channel_axis} holds the channels"
        guesses.append(Guess(text, "channel_axis", "none"))
    if turned := [
        image for image in images if image.section and image.plane_axes[0] < len(image.shape) - 2
    ]:
        other = "coronal" if turned[0].section == "axial" else "axial"
        guesses.append(Guess(f"Volumes are cut into {turned[0].section} planes", "planes", other))
    contrast = training.view.contrast
    if contrast.rule == "auto" and contrast.window:
        low, high = contrast.window[0]
        text = f"The window {low:.4g} to {high:.4g} suits the labelled structure"
        guesses.append(Guess(text, "contrast", "plane"))
    if not any((tile.known & ~tile.masks.any(axis=0)).any() for tile in training.tiles):
        guesses.append(Guess("No background is labelled, so what is like no class is left at 0"))
    if is_cut:
        guesses.append(Guess("The objects are small for a whole view", "tiling", "whole"))
    return guesses


def _classes(header: Header) -> str:
    names = [header.class_names.get(label, str(label)) for label in header.classes]
    if len(names) > _MAX_CLASSES_NAMED:
        names[_MAX_CLASSES_NAMED:] = ["\N{HORIZONTAL ELLIPSIS}"]
    return f"{_counted(len(header.classes), 'class', 'classes')} ({', '.join(names)})"


def _channels(header: Header) -> str:
    word = "bands" if header.contrast and header.contrast.is_of_a_map else "channels"
    if chosen := header.settings.get("channels"):
        return f"{len(chosen)} of {header.channels} {word}"
    if header.channels == 1:
        return "grey"
    if header.band_names:
        return f"{header.channels} bands ({', '.join(header.band_names)})"
    return "RGB" if header.is_picture else f"{header.channels} {word}"


def _scale(header: Header) -> str:
    if header.scale is None:
        return ""
    height, width = header.scale.shape
    size = f"{height} px" if height == width else f"{height} x {width} px"
    if header.scale.is_tiled:
        return f"tiles of {size}"
    return f"{header.section} planes of {size}" if header.section else f"planes of {size}"


def _contrast(header: Header) -> str:
    contrast = header.contrast
    if contrast is None or contrast.rule != "fixed" or not contrast.window:
        return ""
    return "contrast " + ", ".join(f"{low:g} to {high:g}" for low, high in contrast.window)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
