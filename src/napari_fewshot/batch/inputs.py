"""Which files a run takes, and what their results are called."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.io.atomic import check_can_write_in
from napari_fewshot.io.formats import FORMATS
from napari_fewshot.io.reading import each_image_once, list_images, stem_of, suffix_of

SUBFOLDER = "fewshot-results"


def find_inputs(paths: Sequence[Path], masks: Sequence[Path] = ()) -> list[Path]:
    """The files named, and the images in the folders named, each once. `masks` in those folders are not images."""
    files: dict[Path, Path] = {}
    not_images = set(map(_place, masks))
    for path in paths:
        found = (
            [each for each in list_images(path) if _place(each) not in not_images]
            if _is_folder(path)
            else [path]
        )
        if not found:
            raise FewshotError(
                f"There are no images directly in {path}. These types are read: {', '.join(FORMATS)}."
            )
        for file in each_image_once(found):
            files.setdefault(_place(file), file)
    return list(files.values())


def of_other_types(paths: Sequence[Path]) -> str:
    """A sentence on the files that `find_inputs` passes over, if there are any."""
    files = (file for path in paths if _is_folder(path) for file in sorted(path.iterdir()))
    names = [
        file.name
        for file in files
        if file.is_file() and not file.name.startswith(".") and not suffix_of(file)
    ]
    return (
        f"Passed over {len(names)} of other types, such as {', '.join(names[:3])}." if names else ""
    )


def results_folder(files: Sequence[Path], asked: Path) -> Path:
    """Among the inputs, a result could replace one, or become one in the next run. So it goes into a subfolder."""
    if asked.exists() and not asked.is_dir():
        raise FewshotError(f"The output {asked} is a file, and must be a folder.")
    if asked.exists() and any(
        each.exists() and asked.samefile(each) for each in {file.parent for file in files}
    ):
        return results_folder(files, asked / SUBFOLDER)
    check_can_write_in(asked)
    return asked


def result_stems(files: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem. Files that share one keep their type, and then their folders too, in the name."""
    stems = {file: stem_of(file) for file in files}
    for depth in range(1, 10):
        uses = Counter(stem.casefold() for stem in stems.values())
        for file in [file for file, stem in stems.items() if uses[stem.casefold()] > 1]:
            stems[file] = "_".join(_place(file).parts[1:][-depth:])
    if shared := [
        stem for stem, count in Counter(map(str.casefold, stems.values())).items() if count > 1
    ]:
        raise FewshotError(
            f"Two inputs would both have the result {shared[0]}. Rename one of them."
        )
    return stems


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not suffix_of(path)


def _place(file: Path) -> Path:
    """A link keeps its own name."""
    return file.parent.resolve() / file.name
