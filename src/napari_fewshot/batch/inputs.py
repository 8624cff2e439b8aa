"""Find the files that a run takes, and the folder for its results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Source
from napari_fewshot.io.atomic import check_can_write_in
from napari_fewshot.io.formats import FORMATS
from napari_fewshot.io.labels.recognising import masks_among
from napari_fewshot.io.reading import images_in, is_folder, source_of, suffix_of
from napari_fewshot.store.layout import HIDDEN_FOLDER, PROJECT_FOLDER
from napari_fewshot.store.records import canonical

SUBFOLDER = "fewshot-results"

_NAMED_EXAMPLES = 3


@dataclass
class Inputs:
    """The images that a run takes, and what it passes over in their folders."""

    sources: list[Source] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    subfolders: list[Path] = field(default_factory=list)

    def describe_the_rest(self, to_include_subfolders: str) -> str:
        """Return a sentence on each kind of thing that is passed over, if there are any."""
        sentences = []
        if self.masks:
            sentences.append(f"Passed over {_some(self.masks, 'taken for masks')}.")
        if self.other_files:
            sentences.append(f"Passed over {_some(self.other_files, 'of other types')}.")
        if self.subfolders:
            kind = "subfolder" if len(self.subfolders) == 1 else "subfolders"
            sentences.append(
                f"Passed over {_some(self.subfolders, kind)}: {to_include_subfolders}."
            )
        return " ".join(sentences)


def find_inputs(
    paths: Sequence[Path], references: Sequence[tuple[Path, Path]] = (), *, recursive: bool = False
) -> Inputs:
    """List the named files and the images in the named folders, each once.

    In a folder, the `references`' labels and other images' masks are not images.
    """
    inputs = Inputs()
    found: list[Source] = []
    for path in paths:
        if not is_folder(path):
            found.append(source_of(path))
            continue
        inside = list(_images_under(path, references, inputs, recursive))
        if not inside:
            hint = " To look in its subfolders, ask for them." if inputs.subfolders else ""
            raise FewshotError(
                f"There are no images directly in {path}.{hint} "
                f"These types are read: {', '.join(FORMATS)}."
            )
        found += inside
    first_files: dict[Path, Source] = {}
    for source in found:
        first_files.setdefault(canonical(source.files[0] if source.files else source.path), source)
    inputs.sources = list(first_files.values())
    return inputs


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


def _images_under(
    folder: Path, references: Sequence[tuple[Path, Path]], inputs: Inputs, recursive: bool
) -> Iterator[Source]:
    """Yield a folder's images, and note in `inputs` what else it holds."""
    labels = {canonical(mask) for _, mask in references}
    sources = images_in(folder)
    masks = set(masks_among(sources, references))
    for source in sources:
        if source in masks and canonical(source.path) not in labels:
            inputs.masks.append(source.path)
        elif canonical(source.path) not in labels:
            yield source
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or suffix_of(entry) or canonical(entry) in labels:
            continue
        if entry.is_file():
            inputs.other_files.append(entry)
        elif entry.is_dir() and not _holds_results(entry):
            # A link may lead back to where it began.
            if recursive and not entry.is_symlink():
                yield from _images_under(entry, references, inputs, recursive)
            else:
                inputs.subfolders.append(entry)


def _holds_results(folder: Path) -> bool:
    return folder.name == PROJECT_FOLDER or (folder / HIDDEN_FOLDER).is_dir()


def _some(paths: Sequence[Path], kind: str) -> str:
    return (
        f"{len(paths)} {kind}, such as {', '.join(path.name for path in paths[:_NAMED_EXAMPLES])}"
    )
