"""A run over files. One bad file does not stop the rest, and nobody's work is overwritten."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_fewshot.batch.inputs import result_stems
from napari_fewshot.batch.ledger import Entry, Ledger, version
from napari_fewshot.batch.pieces import Here
from napari_fewshot.batch.report import Outcome, write_report, write_thumbnail
from napari_fewshot.errors import FewshotError
from napari_fewshot.files.atomic import remove, replacing
from napari_fewshot.files.image_file import ImageFile
from napari_fewshot.files.polygons import check_can_save_polygons, save_polygons
from napari_fewshot.files.reading import open_image
from napari_fewshot.images.axes import Index, Planes
from napari_fewshot.images.labels import label_dtype
from napari_fewshot.images.units import in_handy_unit
from napari_fewshot.progress import handing_over, report
from napari_fewshot.segmenter import Segmenter

if TYPE_CHECKING:
    from napari_fewshot.batch.cluster import Cluster

_LARGEST_UNCOMPRESSED = 32_000_000


@dataclass(frozen=True)
class FolderRun:
    segmenter: Segmenter
    output: Path
    polygons: bool = False
    scheduler: str | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)

    def segment(self, files: Sequence[Path]) -> Iterator[Outcome]:
        """In order. The table and the contact sheet are written at the end, also of a run that is cut short."""
        if self.polygons:
            check_can_save_polygons()
        stems = result_stems(files)
        outcomes: list[Outcome] = []
        with ExitStack() as stack:
            engine = stack.enter_context(self._connect(self.scheduler)) if self.scheduler else Here(self.segmenter)
            stack.callback(write_report, self.output, outcomes, self.segmenter.classes)
            pool = stack.enter_context(ThreadPoolExecutor(engine.files_at_once))
            in_watch = stack.enter_context(handing_over())
            report("Files", 0, len(files))
            for outcome in pool.map(in_watch(partial(self._try, engine)), files, stems.values()):
                outcomes.append(outcome)
                yield outcome
                report("Files", len(outcomes), len(files))

    def _connect(self, address: str) -> "Cluster":
        if not find_spec("distributed"):
            raise FewshotError("A scheduler needs dask.distributed, which the extra 'cluster' installs.")
        from napari_fewshot.batch.cluster import Cluster

        return Cluster(self.segmenter, address)

    def _try(self, engine: "Here | Cluster", source: Path, stem: str) -> Outcome:
        from napari_fewshot.backbones.cache import passing_through

        try:
            with passing_through():
                return self._segment(engine, source, stem)
        except (FewshotError, OSError) as error:
            return Outcome(source, "failed", error=str(error) if source.name in str(error) else f"{source}: {error}")

    def _segment(self, engine: "Here | Cluster", source: Path, stem: str) -> Outcome:
        ledger = Ledger(self.output, stem)
        recipe = f"{self.segmenter.fingerprint} {version(source)} {self.polygons and sorted(self.class_names.items())}"
        if ledger.is_finished(recipe):
            return Outcome(source, "already done", self.output / next(iter(ledger.entry.checksums)), ledger)
        image = open_image(source)
        is_too_high = image.result_suffix == ".png" and max(self.segmenter.classes) >= 2**16
        result = self.output / (stem + (".tif" if is_too_high else image.result_suffix))
        paths = [result, *[self.output / f"{stem}.geojson"] * self.polygons]
        if foreign := [path for path in paths if not ledger.may_replace(path)]:
            return Outcome(source, "kept", foreign[0])
        self.segmenter.check(image.planes)
        labels, entry, worst = self._predict(engine, source, image.planes)
        with ExitStack() as stack:
            drafts = {path: stack.enter_context(replacing(path)) for path in paths}
            self._write(image, labels, *drafts.values())
            if foreign := [path for path in paths if not ledger.may_replace(path)]:  # Corrected in the meantime.
                for draft in drafts.values():
                    remove(draft)
                return Outcome(source, "kept", foreign[0])
            write_thumbnail(ledger.thumbnail, image.planes, labels, worst, self.segmenter.settings["channels"])
            ledger.record(entry.model_copy(update={"recipe": recipe}), drafts)
        return Outcome(source, "written", result, ledger)

    def _write(self, image: ImageFile, labels: Any, result: Path, polygons: Path | None = None) -> None:
        image.write_result(result, labels)
        if polygons:
            save_polygons(polygons, labels, result if image.is_georeferenced else None, self.class_names)

    def _predict(self, engine: "Here | Cluster", source: Path, planes: Planes) -> tuple[Any, Entry, Index]:
        """The labels, their figures, and the most doubtful plane."""
        classes, tile = self.segmenter.classes, engine.tile_for(source, planes)
        labels, counts = _empty_labels(planes.shape, label_dtype(classes)), np.zeros(len(classes))
        doubts: dict[tuple[Any, ...], list[tuple[float, float]]] = {}
        for piece in engine.pieces(source, planes, tile):
            labels[planes.window(piece.plane, (slice(piece.top, piece.top + len(piece.labels)), slice(None)))] = (
                piece.labels
            )
            found = [int(np.count_nonzero(piece.labels == value)) for value in classes]
            counts += found
            doubts.setdefault(piece.plane[:-2], []).append((piece.doubt, sum(found) + 1))
            if len(planes) > 1 and not tile:
                report("Planes", len(doubts), len(planes))
        means = {at: float(np.average(np.array(e)[:, 0], weights=np.array(e)[:, 1])) for at, e in doubts.items()}
        worst, ((height, width), unit) = max(means, key=means.__getitem__), in_handy_unit(planes.pixel_size)
        areas = dict(zip(classes, (counts * height * width).tolist(), strict=True))
        entry = Entry(areas=areas, unit=f"{unit}\N{SUPERSCRIPT TWO}", doubt=means[worst], tile=tile)
        return labels, entry, (*worst, slice(None), slice(None))


def _empty_labels(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Labels compress a hundredfold, so a scene's fit in memory."""
    if np.prod(shape) <= _LARGEST_UNCOMPRESSED:
        return np.zeros(shape, dtype)
    import zarr

    return zarr.zeros(shape, dtype=dtype, chunks=(*[1] * (len(shape) - 2), 512, min(shape[-1], 4096)))
