"""Which files a run takes, and what their results are called."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from napari_fewshot.errors import FewshotError
from napari_fewshot.files.reading import list_images, stem_of, suffix_of


def find_inputs(paths: Sequence[Path], output: Path) -> list[Path]:
    """The files named, and the images in the folders named, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        found = list_images(path) if path.is_dir() and not suffix_of(path) else [path]
        if not found:
            raise FewshotError(f"There are no images in {path}.")
        if found[0].parent.resolve() == output.resolve():
            raise FewshotError(f"The output folder {output} holds the inputs. Choose another, so none is replaced.")
        for file in found:
            files.setdefault(file.parent.resolve() / file.name, file)
    if output.exists() and not output.is_dir():
        raise FewshotError(f"The output {output} is a file, and must be a folder.")
    return list(files.values())


def result_stems(files: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem. Files that share one keep their type, and then their folders too, in the name."""
    stems = {file: stem_of(file) for file in files}
    for depth in range(1, 10):
        uses = Counter(stem.casefold() for stem in stems.values())
        for file in [file for file, stem in stems.items() if uses[stem.casefold()] > 1]:
            stems[file] = "_".join((file.parent.resolve() / file.name).parts[1:][-depth:])
    if shared := [stem for stem, count in Counter(map(str.casefold, stems.values())).items() if count > 1]:
        raise FewshotError(f"Two inputs would both have the result {shared[0]}. Rename one of them.")
    return stems
