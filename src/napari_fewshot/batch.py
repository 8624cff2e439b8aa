"""Segment many files into a folder. One bad file does not stop the rest, and nobody's work is overwritten."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.reading import TIFF_SUFFIXES, list_images, read_image
from napari_fewshot.files.writing import is_untouched_result, write_labels
from napari_fewshot.images.axes import Planes
from napari_fewshot.segmenter import Segmenter


@dataclass(frozen=True)
class Outcome:
    source: Path
    result: Path | None = None
    kept: bool = False
    """`result` was already there, corrected or made by someone else, and was left alone."""
    error: str | None = None


def find_inputs(paths: Sequence[Path], output: Path) -> list[Path]:
    """The files named, and the images in the folders named, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = list_images(path) if path.is_dir() else [path]
        if not found:
            raise FewshotError(f"There are no images in {path}.")
        if found[0].parent.resolve() == output.resolve():
            raise FewshotError(f"The output folder {output} holds the inputs. Choose another, so none is replaced.")
        for file in found:
            files.setdefault(file.parent.resolve() / file.name, file)
    if output.exists() and not output.is_dir():
        raise FewshotError(f"The output {output} is a file, and must be a folder.")
    return list(files.values())


def segment_files(segmenter: Segmenter, files: Sequence[Path], output: Path) -> Iterator[Outcome]:
    stems = _result_stems(files)
    for start in range(0, len(files), segmenter.batch_size):
        batch = []
        for source in files[start : start + segmenter.batch_size]:
            try:
                planes = _read(segmenter, source)
            except FewshotError as error:
                yield Outcome(source, error=str(error))
            else:
                batch.append((source, planes, output / (stems[source] + _result_suffix(source, planes, segmenter))))
        results = segmenter.predict_all([planes for _, planes, _ in batch])
        for (source, _, result), labels in zip(batch, results, strict=True):
            kept = result.exists() and not is_untouched_result(result)
            if not kept:
                write_labels(result, labels)
            yield Outcome(source, result, kept)


def _read(segmenter: Segmenter, source: Path) -> Planes:
    planes = read_image(source)
    try:
        segmenter.check(planes)
    except FewshotError as error:
        raise FewshotError(f"{source}: {error}") from error
    return planes


def _result_suffix(source: Path, planes: Planes, segmenter: Segmenter) -> str:
    fits_png = len(planes.shape) == 2 and max(segmenter.classes) < 2**16
    return ".png" if fits_png and source.suffix.lower() not in TIFF_SUFFIXES else ".tif"


def _result_stems(files: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem. Files that share one keep their type, and then their folders too, in the name."""
    stems = {file: file.stem for file in files}
    for depth in range(1, 10):
        uses = Counter(stem.casefold() for stem in stems.values())
        for file in [file for file, stem in stems.items() if uses[stem.casefold()] > 1]:
            stems[file] = "_".join((file.parent.resolve() / file.name).parts[1:][-depth:])
    if shared := [stem for stem, count in Counter(map(str.casefold, stems.values())).items() if count > 1]:
        raise FewshotError(f"Two inputs would both have the result {shared[0]}. Rename one of them.")
    return stems
