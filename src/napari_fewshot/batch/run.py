"""A run over files. One bad file does not stop the rest, and nobody's work is overwritten."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_fewshot.batch.inputs import find_inputs, result_stems, results_folder
from napari_fewshot.batch.ledger import Entry, Ledger, version
from napari_fewshot.batch.pieces import Here
from napari_fewshot.batch.report import Outcome, write_report, write_thumbnail
from napari_fewshot.core.errors import FewshotError, about, not_installed
from napari_fewshot.core.progress import handing_over, report
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.labels import label_dtype
from napari_fewshot.images.units import area_of_a_pixel
from napari_fewshot.io.atomic import remove, replacing
from napari_fewshot.io.image_file import ImageFile
from napari_fewshot.io.polygons import check_can_save_polygons, save_polygons
from napari_fewshot.io.reading import open_image, read_labels
from napari_fewshot.segmenter import Segmenter

if TYPE_CHECKING:
    from napari_fewshot.batch.cluster import Cluster

_LARGEST_UNCOMPRESSED = 32_000_000


def segment_files(
    segmenter: Segmenter,
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    polygons: bool = False,
    scheduler: str | None = None,
) -> list[Outcome]:
    """What `fewshot segment` does. Each outcome has a `source`, a `status`, and a `result` or an `error`."""
    files = find_inputs(
        [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(each) for each in inputs]
    )
    return list(
        FolderRun(segmenter, results_folder(files, Path(output)), polygons, scheduler).segment(
            files
        )
    )


@dataclass(frozen=True)
class FolderRun:
    segmenter: Segmenter
    output: Path
    polygons: bool = False
    scheduler: str | None = None

    def segment(self, files: Sequence[Path]) -> Iterator[Outcome]:
        """In order. The table and the contact sheet are written at the end, also of a run that is cut short."""
        if self.polygons:
            check_can_save_polygons()
        stems = result_stems(files)
        outcomes: list[Outcome] = []
        with ExitStack() as stack:
            engine = (
                stack.enter_context(self._connect(self.scheduler))
                if self.scheduler
                else Here(self.segmenter)
            )
            stack.callback(write_report, self.output, outcomes, self.segmenter.classes)
            pool = stack.enter_context(ThreadPoolExecutor(engine.files_at_once))
            in_watch = stack.enter_context(handing_over())
            report("Files", 0, len(files))
            apply = map if engine.files_at_once == 1 else pool.map
            for outcome in apply(in_watch(partial(self._try, engine)), files, stems.values()):
                outcomes.append(outcome)
                yield outcome
                report("Files", len(outcomes), len(files))

    @cached_property
    def _recipe(self) -> str:
        return f"{self.segmenter.fingerprint} {self.polygons}"

    def _connect(self, address: str) -> "Cluster":
        if not find_spec("distributed"):
            raise not_installed("distributed", "A scheduler")
        from napari_fewshot.batch.cluster import Cluster

        return Cluster(self.segmenter, address)

    def _try(self, engine: "Here | Cluster", source: Path, stem: str) -> Outcome:
        from napari_fewshot.features.cache import without_caching

        try:
            with without_caching():
                return self._segment(engine, source, stem)
        except (FewshotError, OSError) as error:
            return Outcome(source, "failed", error=about(source, error))

    def _segment(self, engine: "Here | Cluster", source: Path, stem: str) -> Outcome:
        ledger, recipe = Ledger(self.output, stem), f"{self._recipe} {version(source)}"
        if ledger.is_finished(recipe):
            result = self.output / next(iter(ledger.entry.checksums))
            return Outcome(source, "already done", result, ledger.entry, ledger.thumbnail)
        image = open_image(source)
        is_too_high = image.result_suffix == ".png" and max(self.segmenter.classes) >= 2**16
        result = self.output / (stem + (".tif" if is_too_high else image.result_suffix))
        paths = [result, *[self.output / f"{stem}.geojson"] * self.polygons]
        if not all(map(ledger.may_replace, paths)):
            return self._keep(source, image, ledger, *paths)
        self.segmenter.check(image.planes)
        labels, entry, worst = self._predict(engine, source, image.planes)
        with ExitStack() as stack:
            drafts = {path: stack.enter_context(replacing(path)) for path in paths}
            image.write_result(drafts[result], labels)
            if self.polygons:
                save_polygons(
                    drafts[paths[1]], labels, image, self.segmenter.class_names, drafts[result]
                )
            write_thumbnail(ledger.thumbnail, image.planes, labels, worst, self.segmenter.predictor)
            if not all(map(ledger.may_replace, paths)):  # Corrected in the meantime.
                for draft in drafts.values():
                    remove(draft)
                return self._keep(source, image, ledger, *paths)
            ledger.record(
                entry.model_copy(update={"recipe": recipe, "note": image.left_out}), drafts
            )
        return Outcome(source, "written", result, ledger.entry, ledger.thumbnail)

    def _keep(
        self,
        source: Path,
        image: ImageFile,
        ledger: Ledger,
        mask: Path,
        polygons: Path | None = None,
    ) -> Outcome:
        """The table and the polygons follow a corrected mask."""
        kept, labels = polygons if polygons and ledger.may_replace(mask) else mask, None
        with suppress(FewshotError):  # It may be anyone's file.
            labels = np.ma.filled(read_labels(mask), 0)
        if labels is None or labels.shape != image.planes.shape:
            return Outcome(source, "kept", kept)
        if polygons and ledger.may_replace(polygons):
            with replacing(polygons) as draft:
                save_polygons(draft, labels, image, self.segmenter.class_names)
                ledger.record(ledger.entry.model_copy(update={"recipe": ""}), {polygons: draft})
        return Outcome(source, "kept", kept, self._entry(image.planes, self._count(labels)))

    def _count(self, labels: Any) -> NDArray[np.intp]:
        return np.array([np.count_nonzero(labels == value) for value in self.segmenter.classes])

    def _entry(self, planes: Planes, counts: NDArray[Any], **more: Any) -> Entry:
        area, unit = area_of_a_pixel(planes.pixel_size)
        return Entry(
            areas=dict(zip(self.segmenter.classes, (counts * area).tolist(), strict=True)),
            unit=unit,
            **more,
        )

    def _predict(
        self, engine: "Here | Cluster", source: Path, planes: Planes
    ) -> tuple[Any, Entry, Index]:
        """The labels, their figures, and the most doubtful plane."""
        classes, tile = self.segmenter.classes, engine.tile_for(source, planes)
        labels, counts = _empty_labels(planes.shape, label_dtype(classes)), np.zeros(len(classes))
        doubts: dict[tuple[Any, ...], list[tuple[float, float]]] = {}
        for piece in engine.pieces(source, planes, tile):
            rows = slice(piece.top, piece.top + len(piece.labels))
            labels[planes.window(piece.plane, (rows, slice(None)))] = piece.labels
            counts += (found := self._count(piece.labels))
            doubts.setdefault(piece.plane[:-2], []).append((piece.doubt, found.sum() + 1))
            if len(planes) > 1 and not tile:
                report("Planes", len(doubts), len(planes))
        means = {
            at: float(np.average(np.array(e)[:, 0], weights=np.array(e)[:, 1]))
            for at, e in doubts.items()
        }
        worst = max(means, key=means.__getitem__)
        return (
            labels,
            self._entry(planes, counts, doubt=means[worst], tile=tile),
            (*worst, slice(None), slice(None)),
        )


def _empty_labels(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Labels compress a hundredfold, so a scene's fit in memory."""
    if np.prod(shape) <= _LARGEST_UNCOMPRESSED:
        return np.zeros(shape, dtype)
    import zarr

    return zarr.zeros(
        shape, dtype=dtype, chunks=(*[1] * (len(shape) - 2), 512, min(shape[-1], 4096))
    )
