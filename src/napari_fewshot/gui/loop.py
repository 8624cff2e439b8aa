"""The annotation loop in a viewer: it starts rounds and other jobs, and puts what they yield into the workspace."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_error
from qtpy.QtCore import QObject, QTimer, Signal

from napari_fewshot.annotation.advice import Expectation, advise
from napari_fewshot.annotation.lessons import Lessons
from napari_fewshot.annotation.plan import Plan, learns_quickly
from napari_fewshot.annotation.project import Project
from napari_fewshot.annotation.review import review_order, step_through
from napari_fewshot.annotation.rounds import Predicted, Round
from napari_fewshot.annotation.sheet import Place
from napari_fewshot.core.errors import FewshotError
from napari_fewshot.gui.job_queue import JobQueue, Task
from napari_fewshot.gui.workspace import Workspace
from napari_fewshot.segmenter import Segmenter


class Loop(QObject):
    fitted = Signal(object)
    advised = Signal()
    project_changed = Signal()
    _complained = Signal(str)

    def __init__(
        self, viewer: Any, plan: Callable[[], Plan], machine: Callable[[], dict[str, Any]]
    ) -> None:
        """The two functions give the user's present choices: all of them, and those that describe the machine."""
        super().__init__()
        self.workspace, self.jobs, self._plan, self.machine = (
            Workspace(viewer),
            JobQueue(),
            plan,
            machine,
        )
        self.is_live = False
        self.is_quick = True
        """Whether the chosen method can be live."""
        self.threshold = 0.5
        self.suggested: list[Place] = []
        self.expectation: Expectation | None = None
        self._round: Round | None = None
        self._round_task: Task | None = None
        self._segmenter: Segmenter | None = None
        self._last_complaint = -math.inf
        self._complained.connect(self._on_complaint)
        self.workspace.moved.connect(self._follow_view)
        self.workspace.changed.connect(self._stop_if_unwanted)
        self.workspace.stroke_ended.connect(self.note_stroke)
        self.workspace.run_undone.connect(self._stop_round)

    @property
    def order(self) -> list[Place]:
        return review_order(self.workspace.sheets, self.suggested)

    @property
    def class_names(self) -> dict[int, str]:
        return dict(self.workspace.class_names)

    @property
    def has_accepted(self) -> bool:
        return any(
            record.accepted_at for sheet in self.workspace.sheets for record in sheet.records
        )

    def abandon(self) -> None:
        """The window is going away, so touch it no more."""
        self.jobs.abandon()
        with suppress(FewshotError):  # The user has been told of each failure to save.
            self.workspace.close_project(remove_layers=False)

    def run(self, *, refit: bool = True) -> None:
        """Start a round, in place of one that is under way."""
        self._stop_round(self._round)
        if refit:  # The old round may yet deliver its segmenter, which lacks the latest correction.
            self._round = self._segmenter = None
        self.jobs.add(self._prepare_round)

    def note_stroke(self) -> None:
        if (
            self.is_live and self.is_quick
        ):  # Later, as napari may announce a stroke before it reaches the data.
            QTimer.singleShot(0, self.run)

    def accept(self) -> None:
        """Accept the plane in view, learn from it, and move on to the most doubtful."""
        if place := self.workspace.place:
            place.sheet.notice_edits(place.plane)
            if place.record.state == "new":
                self.jobs.said.emit("This plane has no labels yet. Paint the object, or press Run.")
                return
            place.sheet.accept(place.plane)
            self.go_to(step_through(self.order, None, 0))
            self.run()

    def reopen(self) -> None:
        if place := self.workspace.place:
            place.sheet.accept(place.plane, accepted=False)

    def step(self, by: int) -> None:
        self.go_to(step_through(self.order, self.workspace.place, by))

    def go_to(self, place: Place | None) -> None:
        try:
            if place and place.sheet in self.workspace.sheets:
                self.workspace.go_to(place)
        except FewshotError as error:
            self.jobs.said.emit(str(error))

    def set_threshold(self, threshold: float) -> None:
        if threshold != self.threshold:
            self.threshold = threshold
            self._remember(threshold=threshold)
            if any(
                place.record.prediction
                for sheet in self.workspace.sheets
                for place in sheet.places()
            ):
                self.run(refit=False)

    def name_classes(self, names: Mapping[int, str]) -> None:
        """An empty name removes one."""
        named = {label: name for label, name in {**self.class_names, **names}.items() if name}
        self.workspace.class_names.clear()
        self.workspace.class_names.update(named)
        self._remember(class_names=named)

    def take_choices_of(self, segmenter: Segmenter) -> None:
        self.threshold = segmenter.threshold
        self._remember(threshold=self.threshold)
        self.name_classes(segmenter.class_names)

    def advise(self) -> None:
        self.jobs.add(self._prepare_advice)

    def open_project(self, folder: Path) -> None:
        def ending(cancelled: bool) -> str:
            if cancelled or not (project := self.workspace.project):
                return "Cancelled."
            skipped = (
                f" Left out {len(project.skipped)}: {' '.join(project.skipped[:3])}"
                if project.skipped
                else ""
            )
            advice = "" if self.has_accepted else " Paint the object on one image, and press A."
            return f"Opened {project.folder.name}.{skipped}{advice}"

        if self.close_project():
            self.jobs.add(
                lambda: Task(lambda: [Project(folder, self._complained.emit)], self._adopt, ending)
            )

    def close_project(self) -> bool:
        """False if it has work that cannot be saved, and so stays open."""
        self.jobs.cancel()
        self._round = None
        try:
            self.workspace.close_project()
        except FewshotError as error:
            self.jobs.said.emit(str(error))
            return False
        self._forget()
        return True

    def _adopt(self, project: Project) -> None:
        self.workspace.open(project)
        self.threshold = project.manifest.threshold
        self.workspace.class_names.clear()
        self.workspace.class_names.update(project.manifest.class_names)
        self._forget()
        self.go_to(self.order[0])

    def _forget(self) -> None:
        self.suggested, self.expectation, self._segmenter = [], None, None
        self.project_changed.emit()
        self.advised.emit()

    def _on_complaint(self, message: str) -> None:
        """The status line would soon be overwritten, and a full disk complains of every plane."""
        if time.monotonic() > self._last_complaint + 10:
            self._last_complaint = time.monotonic()
            show_error(message)

    def _remember(self, **choices: object) -> None:
        if self.workspace.project:
            self.workspace.project.remember(**choices)

    def _lessons(self, plan: Plan) -> Lessons:
        """A few strokes help the probe, but the other methods need whole objects."""
        for view in self.workspace.views.values():
            view.sheet.notice_edits(view.place.plane)
        return Lessons(
            plan.references,
            self.workspace.sheets,
            with_strokes=learns_quickly(plan.method, plan.segmenter),
        )

    def _prepare_round(self) -> Task:
        plan, machine = self._plan(), self.machine()
        learn = replace(plan, segmenter=plan.segmenter or self._segmenter).learn
        self._remember(
            method=plan.method, options={n: v for n, v in plan.options.items() if n not in machine}
        )
        has_new = any(record.state == "new" for sheet in plan.targets for record in sheet.records)
        # An estimate takes several fits, too many to repeat after every correction.
        is_due = has_new or self.expectation is None or self.expectation.iou is None
        estimates = is_due and learns_quickly(plan.method, plan.segmenter)
        round_ = Round(learn, self._lessons(plan), plan.targets, estimates=estimates)
        self._round, self._round_task = (
            round_,
            Task(round_.run, partial(self._receive, round_, plan), round_.summary),
        )
        self._follow_view()
        return self._round_task

    def _receive(
        self, round_: Round, plan: Plan, item: Segmenter | Expectation | Predicted
    ) -> None:
        if round_ is not self._round:
            return
        if isinstance(item, Segmenter):
            self._segmenter, self.workspace.classes = item, item.classes
            self.fitted.emit(item)
        elif isinstance(item, Expectation):
            self._take_advice(item)
        elif item.place.sheet.is_wanted:
            if view := self.workspace.views.get(item.place.sheet):
                view.show_labels(self.workspace.colours_from, self.workspace.classes)
                if plan.with_points:
                    view.show_points(item)
            item.place.sheet.write(item.place.plane, item.prediction, round_)

    def _prepare_advice(self) -> Task:
        work = partial(advise, plan := self._plan(), self._lessons(plan), self.machine())
        return Task(work, self._take_advice, "Label the starred ones first.")

    def _take_advice(self, advice: Expectation | list[Place]) -> None:
        if isinstance(advice, Expectation):
            self.expectation = advice
        else:
            self.suggested = advice
            if advice and (place := self.workspace.place) and place.record.state == "new":
                self.go_to(advice[0])
        self.advised.emit()

    def _follow_view(self) -> None:
        if self._round and self.jobs.task in (None, self._round_task):
            self._round.in_view = self.workspace.place

    def _stop_if_unwanted(self, place: Place | None) -> None:
        if place is None and not self.workspace.sheets:
            self._stop_round(self._round)

    def _stop_round(self, round_: object) -> None:
        if round_ is self._round and self.jobs.task is self._round_task:
            self.jobs.cancel_current()
