"""Find the files that a run takes, and the folder for its results."""

from collections.abc import Sequence
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Source
from napari_fewshot.io.atomic import check_can_write_in
from napari_fewshot.io.formats import FORMATS
from napari_fewshot.io.reading import each_image_once, list_images, suffix_of
from napari_fewshot.store.records import canonical

SUBFOLDER = "fewshot-results"

_NAMED_EXAMPLES = 3


def find_inputs(paths: Sequence[Path], masks: Sequence[Path] = ()) -> list[Source]:
    """List the named files, and the images in the named folders but for `masks`, each once."""
    sources: dict[Path, Source] = {}
    not_images = set(map(canonical, masks))
    for path in paths:
        files = [path]
        if _is_folder(path):
            files = [file for file in list_images(path) if canonical(file) not in not_images]
        if not files:
            raise FewshotError(
                f"There are no images directly in {path}. "
                f"These types are read: {', '.join(FORMATS)}."
            )
        for source in each_image_once(files):
            sources.setdefault(canonical(source.files[0] if source.files else source.path), source)
    return list(sources.values())


def describe_other_files(paths: Sequence[Path]) -> str:
    """Return a sentence on the files that `find_inputs` passes over, if there are any."""
    names = [
        file.name
        for folder in filter(_is_folder, paths)
        for file in sorted(folder.iterdir())
        if file.is_file() and not file.name.startswith(".") and not suffix_of(file)
    ]
    if not names:
        return ""
    return f"Passed over {len(names)} of other types, such as {', '.join(names[:_NAMED_EXAMPLES])}."


def results_folder(sources: Sequence[Source], asked: Path) -> Path:
    """Return the folder that was asked for or, if that holds inputs, a subfolder of it."""
    if asked.exists() and not asked.is_dir():
        raise FewshotError(f"The output {asked} is a file, and must be a folder.")
    # Among the inputs, a result could replace one, or become one in the next run.
    input_folders = {source.path.parent for source in sources}
    if asked.exists() and any(
        folder.exists() and asked.samefile(folder) for folder in input_folders
    ):
        return results_folder(sources, asked / SUBFOLDER)
    check_can_write_in(asked)
    return asked


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not suffix_of(path)
