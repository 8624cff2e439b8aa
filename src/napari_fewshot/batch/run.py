"""A run over files. One bad file does not stop the rest, and nobody's work is overwritten."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from napari_fewshot.batch.inputs import find_inputs, results_folder
from napari_fewshot.batch.one_file import FileSegmenter
from napari_fewshot.batch.outcome import Outcome
from napari_fewshot.batch.report import write_report
from napari_fewshot.core.errors import not_installed, warn
from napari_fewshot.core.identity import content_digest
from napari_fewshot.core.image import Source
from napari_fewshot.core.progress import report, watched_on_threads
from napari_fewshot.io.arguments import ChannelAxis, PathLike
from napari_fewshot.io.polygons import check_can_write_polygons
from napari_fewshot.io.reading import source_of
from napari_fewshot.methods import find_method
from napari_fewshot.pipeline.executor import Executor, InProcess
from napari_fewshot.pipeline.segmenter import Segmenter
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.records import Location, StoredReference
from napari_fewshot.store.store import Store


def segment_files(
    segmenter: Segmenter,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    polygons: bool = False,
    recursive: bool = False,
    channel_axis: ChannelAxis = "auto",
    scheduler: str | None = None,
) -> list[Outcome]:
    """Segment files and folders into a folder of masks, as `fewshot segment` does.

    A rerun skips what is done, and keeps every mask that was corrected.

    Parameters
    ----------
    segmenter : Segmenter
    inputs : path, or list of paths
        Images, and folders of images.
    output : path
        The folder for the masks, a table and a contact sheet. napari can open it as a project.
    polygons : bool
        Whether to write GeoJSON too.
    recursive : bool
        Whether to take the images in subfolders too. What is passed over is logged as a warning.
    channel_axis : int, None or "auto"
        The axis of channels, for files that do not say.
    scheduler : str, optional
        The address of a dask.distributed scheduler to spread the work over.

    Returns
    -------
    outcomes : list of Outcome
        One for each image, in order.

    Examples
    --------
    >>> from napari_fewshot import fit, segment_files
    >>> segmenter = fit([("lesions/1.jpg", "lesion-mask.png")])
    >>> outcomes = segment_files(segmenter, ["lesions/2.jpg", "lesions/3.jpg"], "two-masks")
    >>> [outcome.result.name for outcome in outcomes]
    ['2.png', '3.png']
    """
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    references = [(files.image, files.labels) for files in segmenter.reference_files]
    found = find_inputs([Path(path) for path in paths], references, recursive=recursive)
    if rest := found.describe_the_rest("set recursive=True for their images"):
        warn(rest)
    folder = results_folder(found.sources, Path(output))
    return list(
        FolderRun(segmenter, folder, polygons, scheduler, channel_axis).segment(found.sources)
    )


class FolderRun:
    """Segments images into the store of an output folder."""

    def __init__(
        self,
        segmenter: Segmenter,
        output: Path,
        polygons: bool = False,
        scheduler: str | None = None,
        channel_axis: ChannelAxis = "auto",
    ) -> None:
        self._segmenter = segmenter
        self._layout = Layout(output, is_project=False)
        self._polygons = polygons
        self._scheduler = scheduler
        self._channel_axis = channel_axis
        self.notices: list[str] = []
        """What the user should know about the folder as a whole, once the run has ended."""

    def segment(self, sources: Sequence[Source]) -> Iterator[Outcome]:
        """Yield each image's outcome in order. A run that is cut short still writes its table."""
        if self._polygons:
            check_can_write_polygons()
        outcomes: dict[str, Outcome] = {}
        with ExitStack() as stack:
            executor = self._start_executor(stack)
            store = stack.enter_context(Store(self._layout, sources))
            store.name_axes = partial(self._segmenter.with_axes, channel_axis=self._channel_axis)
            sources = store.as_known(sources)
            links = store.link(sources)
            self._note_choices(store)
            stack.callback(self._write_report, store, outcomes)

            files = FileSegmenter(self._segmenter, executor, store, self._polygons)
            pool = stack.enter_context(ThreadPoolExecutor(executor.images_at_once))
            segment = stack.enter_context(watched_on_threads(partial(files.segment, links)))
            apply = map if executor.images_at_once == 1 else pool.map
            report("Files", 0, len(sources))
            for outcome in apply(segment, sources):
                outcomes[str(outcome.source)] = outcome
                yield outcome
                report("Files", len(outcomes), len(sources))

    def _start_executor(self, stack: ExitStack) -> Executor:
        if not self._scheduler:
            return InProcess(self._segmenter.predictor)
        if not find_spec("distributed"):
            raise not_installed("distributed", "A scheduler")
        from napari_fewshot.pipeline.cluster import Cluster

        return stack.enter_context(Cluster(self._segmenter.predictor, self._scheduler))

    def _note_choices(self, store: Store) -> None:
        """Note how these results are made, so that the window can go on from there."""
        segmenter = self._segmenter
        choices = store.choices
        settings = find_method(segmenter.method).settings
        preset = {"preset": segmenter.settings["preset"]}
        usual = settings.checked(preset).with_preset(on_cuda=False).model_dump(mode="json")
        changed = {
            name: value for name, value in segmenter.settings.items() if value != usual[name]
        }
        choices.method = segmenter.method
        choices.options = preset | changed
        choices.threshold = segmenter.threshold
        choices.class_names = choices.class_names | segmenter.class_names
        choices.classes = segmenter.classes
        choices.references = tuple(
            StoredReference(
                image=Location.of(files.image, self._layout.folder),
                identity=content_digest(source_of(files.image).files),
                labels=Location.of(files.labels, self._layout.folder),
                kind=files.kind,
                class_field=files.class_field,
            )
            for files in segmenter.reference_files
            if files.image.exists()
        )
        store.save_choices()

    def _write_report(self, store: Store, outcomes: dict[str, Outcome]) -> None:
        if outcomes:
            self.notices += write_report(store, outcomes)
