"""All the state of the annotation loop. A window shows it, and a script can drive it as well."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.image import Image
from napari_fewshot.core.reference import Reference
from napari_fewshot.core.region import Region
from napari_fewshot.methods import DEFAULT_METHOD, find_method
from napari_fewshot.methods.settings import Settings
from napari_fewshot.pipeline.fitting import fit_references, load
from napari_fewshot.pipeline.references import SCRIBBLED_BACKGROUND, LabelKind
from napari_fewshot.pipeline.segmenter import Segmenter
from napari_fewshot.session.active_learning import prepare_advice
from napari_fewshot.session.cross_validation import Estimate, Fit
from napari_fewshot.session.jobs import Job, JobQueue
from napari_fewshot.session.prediction_run import PredictionRun, Segmented
from napari_fewshot.session.project import Project
from napari_fewshot.session.review import ReviewItem, next_after, review_order, step_through
from napari_fewshot.session.training_set import Given, TrainingSet
from napari_fewshot.store.annotation import Annotation

DEFAULT_THRESHOLD = 0.5

_WITHOUT_REFERENCES = (
    "These results' references are not at hand, so the others stay as they are. "
    "Run learns from what you have accepted."
)


class Session:
    """Holds the images' labels, the classes, the training set and the segmenter.

    Use it from one thread. Its slow work goes to `jobs`, which by default does it at once.
    """

    labels_changed = Signal()
    about_to_write = Signal(Annotation, Segmented)
    state_changed = Signal()
    """The segmenter, the class names, the threshold, the estimate or the suggestions."""
    project_changed = Signal()
    move_requested = Signal(Region)
    complained = Signal(str)

    def __init__(self, jobs: JobQueue | None = None) -> None:
        self.jobs = jobs or JobQueue()
        self.before_learning: Callable[[], None] = lambda: None
        """A window sets this, to bring `references` and `targets` up to date."""

        # The user's choices.
        self.method = DEFAULT_METHOD
        self.options: dict[str, object] = {}
        self.references: Sequence[Given] = ()
        self.label_kind: LabelKind = "auto"
        self.targets: Sequence[Annotation] = ()
        self.reuses_segmenter = False
        self.is_live = False
        self.threshold = DEFAULT_THRESHOLD
        self.class_names: dict[int, str] = {}

        # What has come of them.
        self.project: Project | None = None
        self.segmenter: Segmenter | None = None
        """The last that was fitted or loaded. A run that fails leaves it as it was."""
        self.is_segmenter_loaded = False
        self.estimate: Estimate | None = None
        self.suggested: list[Region] = []

        self._annotations: list[Annotation] = []
        self._by_image: dict[Image, Annotation] = {}
        self._in_view: Region | None = None
        self._visited: Region | None = None
        self._run: PredictionRun | None = None
        self._run_job: Job[Segmenter | Estimate | Segmented] | None = None
        self._is_fit_current = False
        self._has_fitted_here = False

    @property
    def annotations(self) -> list[Annotation]:
        """The images being worked on: a project's or, without one, those that were added."""
        return self.project.annotations if self.project else self._annotations

    @property
    def classes(self) -> tuple[int, ...]:
        """The labels that the results have."""
        if self.project:
            return self.project.choices.classes
        return self.segmenter.classes if self.segmenter else ()

    @property
    def order(self) -> list[ReviewItem]:
        """Everything to review, the most urgent first."""
        return review_order(self.annotations, self.suggested)

    @property
    def in_view(self) -> Region | None:
        """What the user is looking at. A run does it first."""
        return self._in_view

    @in_view.setter
    def in_view(self, region: Region | None) -> None:
        self._in_view = region
        if self._run:
            self._run.in_view = region

    @property
    def machine(self) -> dict[str, object]:
        """The options that describe this machine."""
        return {name: value for name, value in self.options.items() if name in Settings.LOCATIONS}

    @property
    def learns_quickly(self) -> bool:
        """Whether a refit can follow every stroke."""
        return not self.reuses_segmenter and find_method(self.method).is_quick

    @property
    def has_something_to_learn(self) -> bool:
        """Whether anything is accepted, or a project has references of its own."""
        blocks = (block for labels in self.annotations for block in labels.blocks.values())
        has_references = self.project is not None and bool(self.project.references)
        return has_references or any(block.accepted_at for block in blocks)

    @property
    def has_segmenter_for_this_data(self) -> bool:
        """Whether the segmenter was fitted on the present images, or is to be used on them."""
        return self.segmenter is not None and (self._has_fitted_here or self.reuses_segmenter)

    def annotation_of(self, region: Region | None) -> Annotation | None:
        """Return the annotation that a region lies in, unless that has gone."""
        if region is None:
            return None
        annotation = self._by_image.get(region.image)
        if annotation is None or annotation.image is not region.image:  # Images can be replaced.
            self._by_image = {annotation.image: annotation for annotation in self.annotations}
        return self._by_image.get(region.image)

    def adjusted_segmenter(self) -> Segmenter | None:
        """Return the segmenter with the threshold and the class names that are set now."""
        if self.segmenter is None:
            return None
        return self.segmenter.adjusted(threshold=self.threshold, class_names=self.class_names)

    def add(self, annotation: Annotation) -> None:
        """Start to work on an image."""
        self._annotations.append(annotation)
        self._follow(annotation)
        self.labels_changed.emit()

    def remove(self, annotation: Annotation) -> None:
        """Stop working on an image. A run skips the rest of it."""
        self._annotations.remove(annotation)
        self._by_image.clear()
        if self._run:
            self._run.drop(annotation)
        if not self.annotations:
            self._stop_run()
        self.labels_changed.emit()

    def run(self, *, refit: bool = True) -> None:
        """Learn, and segment all that is not accepted, in place of a run that is under way."""
        self._stop_run()
        self._run = None  # It may yet deliver a segmenter, which lacks the latest correction.
        self._visited = None
        if refit:
            self._is_fit_current = False
        self.jobs.add(self._prepare_run)

    def note_stroke(self) -> None:
        """Refit, if that is to follow every stroke."""
        if self.is_live and self.learns_quickly:
            # Later, as napari may announce a stroke before it reaches the data.
            self.jobs.threads.deliver(self._redo)

    def accept(self) -> None:
        """Accept what is in view, learn from it, and move on to the most doubtful."""
        region = self.in_view
        annotation = self.annotation_of(region)
        if region is None or annotation is None:
            return
        self._notice_unannounced_edits()
        if annotation.state(region) == "new":
            self.jobs.said.emit("This has no labels yet. Paint the object, or press Run.")
            return
        annotation.accept(region)
        self.move_to(next_after(self.order, region))
        self._redo()

    def reopen(self) -> None:
        """Let runs change what is in view again."""
        annotation = self.annotation_of(self.in_view)
        if annotation and self.in_view:
            annotation.reopen(self.in_view)

    def step(self, by: int) -> None:
        """Move on to the next open region, or back. After a run, begin with the most doubtful."""
        order = self.order
        region = step_through(order, self._visited, by)
        if region == self.in_view:
            region = step_through(order, region, by)
        self.move_to(region)

    def move_to(self, region: Region | None) -> None:
        """Ask for a region to be shown, and go on from there."""
        if region:
            self.in_view = self._visited = region
            self.move_requested.emit(region)

    def take_outside_corrections(self, annotation: Annotation) -> None:
        """Take in an image's mask files, if another program has changed them."""
        if self.project:
            self.project.autosave.take_corrections(annotation)

    def set_threshold(self, threshold: float) -> None:
        """Change the probability that a class needs, and redo what was predicted."""
        if threshold == self.threshold:
            return
        self.threshold = threshold
        self._remember(threshold=threshold)
        self.state_changed.emit()
        if any(block.predicted for labels in self.annotations for block in labels.blocks.values()):
            self._redo(refit=False)

    def name_classes(self, names: Mapping[int, str]) -> None:
        """Name some labels. An empty name removes one."""
        for label, name in names.items():
            if name:
                self.class_names[label] = name
            else:
                self.class_names.pop(label, None)
        self._remember(class_names=dict(self.class_names))

    def start_new_data(self) -> None:
        """Forget all that belonged to the last data. Its results keep their class names."""
        reused = self.segmenter if self.reuses_segmenter else None
        self.class_names = reused.class_names if reused else {}
        self.threshold = reused.threshold if reused else DEFAULT_THRESHOLD
        self.estimate = None
        self.suggested = []
        self._is_fit_current = self._has_fitted_here = False
        self.state_changed.emit()

    def advise(self) -> None:
        """Estimate the quality, and suggest what to label first."""
        self.jobs.add(self._prepare_advice)

    def load_segmenter(self, path: Path) -> None:
        """Open a saved segmenter, and use it in place of learning."""
        machine = self.machine
        self.jobs.add(lambda: Job(lambda: [load(path, **machine)], self._use_loaded, "Loaded."))

    def open_project(self, folder: Path) -> None:
        """Open a folder of images, or of a run's results, in place of the present work."""

        def complain(problem: str) -> None:
            self.jobs.threads.deliver(partial(self.complained.emit, problem))

        def open_folder() -> list[Project]:
            return [Project(folder, complain)]

        if self.close_project():
            self.jobs.add(lambda: Job(open_folder, self._adopt, self._describe_project))

    def close_project(self) -> bool:
        """Close the project, if there is one. False if it has work that cannot be saved."""
        self.jobs.cancel()
        self._run = None
        if self.project is None:
            return True
        self._notice_unannounced_edits()
        try:
            self.project.close()
        except FewshotError as error:
            self.jobs.said.emit(str(error))
            return False
        self.jobs.said.emit(f"Closed {self.project.layout.root.name}.")
        self.project = None
        self._switch_project()
        return True

    def _describe_labels(self, annotation: Annotation) -> None:
        """Tell an annotation what its labels stand for."""
        annotation.class_names = self.class_names
        has_scribbles = (self.project or self).label_kind == "scribbles"
        erases = has_scribbles and SCRIBBLED_BACKGROUND not in self.classes
        annotation.background_label = SCRIBBLED_BACKGROUND if erases else 0

    def _follow(self, annotation: Annotation) -> None:
        self._describe_labels(annotation)
        annotation.changed.connect(self._on_labels_changed)
        annotation.stroke_ended.connect(self.note_stroke)
        annotation.run_undone.connect(self._on_run_undone)

    def _on_labels_changed(self, _region: Region) -> None:
        self.labels_changed.emit()

    def _on_run_undone(self, run: object) -> None:
        if run is self._run:
            self._stop_run()

    def _stop_run(self) -> None:
        if self._run_job:
            self._run_job.is_cancelled = True

    def _redo(self, *, refit: bool = True) -> None:
        """Run unasked, unless a few corrections would replace all that the results came from."""
        project = self.project
        lacks_references = project and not project.layout.is_project and not project.references
        if lacks_references and not (self._has_fitted_here or self.reuses_segmenter):
            self.jobs.said.emit(_WITHOUT_REFERENCES)
        else:
            self.run(refit=refit)

    def _remember(self, **choices: object) -> None:
        if self.project:
            self.project.remember(**choices)

    def _notice_unannounced_edits(self) -> None:
        """Bring in what a script has painted on the region in view."""
        annotation = self.annotation_of(self.in_view)
        if annotation and self.in_view:
            annotation.about_to_change.emit(self.in_view)

    def _take_stock(self) -> tuple[TrainingSet, Sequence[Annotation], Fit]:
        """Fix what to learn from, what to segment and how, as they are at this moment."""
        self.before_learning()
        self._notice_unannounced_edits()
        teacher = self.project or self
        given = () if self.reuses_segmenter else teacher.references
        # A few strokes help the probe, but the other methods need whole objects.
        training_set = TrainingSet(
            given,
            teacher.label_kind,
            self.class_names,
            self.annotations,
            with_strokes=self.learns_quickly,
        )
        method = self.method
        options = dict(self.options)
        threshold = self.threshold

        def fit(references: Sequence[Reference]) -> Segmenter:
            found = training_set.interpretation._replace(
                references=references, guides=training_set.guides()
            )
            return fit_references(found, method, options).adjusted(threshold=threshold)

        return training_set, self.annotations if self.project else self.targets, fit

    def _prepare_run(self) -> Job[Segmenter | Estimate | Segmented]:
        training_set, targets, fit = self._take_stock()
        options = {name: value for name, value in self.options.items() if name not in self.machine}
        self._remember(method=self.method, options=options)
        # An estimate takes several fits, too many to repeat after every correction.
        has_new_images = any(not annotation.blocks for annotation in targets)
        if self.estimate and self.estimate.iou is None:
            self.estimate = None  # There may be enough references by now.
        is_due = has_new_images or self.estimate is None
        is_settled = self.reuses_segmenter or self._is_fit_current
        run = PredictionRun(
            fit,
            training_set,
            targets,
            self.adjusted_segmenter() if is_settled else None,
            estimates=is_due and self.learns_quickly,
        )
        run.in_view = self.in_view
        self._run = run
        self._run_job = Job(run.run, partial(self._receive, run), partial(self._end_run, run))
        return self._run_job

    def _receive(self, run: PredictionRun, result: Segmenter | Estimate | Segmented) -> None:
        if run is not self._run:
            return
        if isinstance(result, Segmenter):
            if not self.reuses_segmenter:
                self.segmenter = result
                self.is_segmenter_loaded = False
                self._is_fit_current = self._has_fitted_here = True
            self._remember(classes=result.classes)
            if names := result.class_names.keys() - self.class_names.keys():
                self.name_classes({label: result.class_names[label] for label in names})
            self.state_changed.emit()
        elif isinstance(result, Estimate):
            self._take_advice(result)
        elif annotation := self.annotation_of(result.prediction.region):
            if annotation not in run.reached:
                run.reached.add(annotation)
                self.take_outside_corrections(annotation)
            self._describe_labels(annotation)
            self.about_to_write.emit(annotation, result)
            annotation.write(result.prediction, run)

    def _end_run(self, run: PredictionRun, was_cancelled: bool) -> str:
        if self.project and not was_cancelled:
            self.project.autosave.write_late_masks()
        return run.summary(was_cancelled)

    def _prepare_advice(self) -> Job[Estimate | list[Region]]:
        training_set, targets, fit = self._take_stock()
        options = dict(self.options) if self.method == "probe" else self.machine
        work = prepare_advice(
            training_set, targets, None if self.reuses_segmenter else fit, options
        )
        return Job(work, self._take_advice, "Label the starred ones first.")

    def _take_advice(self, advice: Estimate | list[Region]) -> None:
        if isinstance(advice, Estimate):
            self.estimate = advice
        else:
            self.suggested = advice
            annotation = self.annotation_of(self.in_view)
            if advice and annotation and self.in_view and annotation.state(self.in_view) == "new":
                self.move_to(advice[0])
        self.state_changed.emit()

    def _use_loaded(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self.reuses_segmenter = self.is_segmenter_loaded = True
        if self.project is None:  # A project's own names stay.
            self.start_new_data()
        self.threshold = segmenter.threshold
        self.estimate = None
        self._remember(threshold=self.threshold)
        self.name_classes(segmenter.class_names)
        self.state_changed.emit()

    def _adopt(self, project: Project) -> None:
        self.project = project
        self.reuses_segmenter = False
        self.method = project.choices.method
        self.options = self.machine | project.choices.options
        self._switch_project()
        self.move_to(self.order[0].region)

    def _switch_project(self) -> None:
        self._by_image.clear()
        self.in_view = None
        self.start_new_data()
        if self.project:
            self.threshold = self.project.choices.threshold
            self.class_names = dict(self.project.choices.class_names)
            for annotation in self.project.annotations:
                self._follow(annotation)
        self.project_changed.emit()
        self.state_changed.emit()
        self.labels_changed.emit()

    def _describe_project(self, _was_cancelled: bool) -> str:
        project = self.project
        if project is None:
            return "Cancelled."
        text = project.describe()
        if project.layout.is_project and not self.has_something_to_learn:
            text += " Paint the object on one image, and press A."
        return text
