"""Tie a viewer's layers to its session. Each viewer has one workspace, which all docks share."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from uuid import UUID

from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.region import Region
from napari_fewshot.gui import block_layer
from napari_fewshot.gui.annotation_view import AnnotationView
from napari_fewshot.gui.choices.label_files import lay_on
from napari_fewshot.gui.choices.label_sources import has_labels, snapshot
from napari_fewshot.gui.jobs import QtJobs
from napari_fewshot.gui.layer_images import LayerImages
from napari_fewshot.gui.layers import channel_groups, is_painted_on, is_same
from napari_fewshot.gui.notifications import show_error
from napari_fewshot.gui.opengl import ContextGuard
from napari_fewshot.gui.project_layers import remove_leftovers, remove_view, show_file
from napari_fewshot.gui.quit_guard import QuitGuard
from napari_fewshot.session.prediction_run import Segmented
from napari_fewshot.session.session import Session
from napari_fewshot.store.annotation import Annotation

_SECONDS_BETWEEN_COMPLAINTS = 10


class Workspace(QObject):
    """A viewer's session, and the layers that show it.

    It belongs to the viewer's window, so it outlives any dock.
    """

    labels_changed = Signal()
    state_changed = Signal()
    project_changed = Signal()
    moved = Signal()

    def __init__(self, viewer: Viewer, window: QWidget) -> None:
        super().__init__(window)
        self.viewer = viewer
        self.jobs = QtJobs()
        self.session = session = Session(self.jobs.queue)
        self.reference_layers: Sequence[tuple[ImageLayer, Layer]] = ()
        self.target_layers: Sequence[ImageLayer] = ()
        self.shows_points = False
        self._images = LayerImages(viewer)
        self._layer_views: dict[Annotation, AnnotationView] = {}
        self._project_view: AnnotationView | None = None
        self._broken_view: AnnotationView | None = None
        """The project's view, after the user has deleted some of its layers."""
        self._last_run_layers: set[UUID] = set()
        self._hidden: set[UUID] = set()
        self._is_moving = False
        self._last_complaint = -math.inf

        session.before_learning = self.read_layers
        session.labels_changed.connect(self._on_labels_changed)
        session.state_changed.connect(self._on_state_changed)
        session.project_changed.connect(self._on_project_changed)
        session.move_requested.connect(self.go_to)
        session.about_to_write.connect(self._on_result)
        session.complained.connect(self._on_complaint)
        viewer.layers.events.removed.connect(self._drop_broken_views)
        viewer.layers.selection.events.active.connect(self._follow_view)
        viewer.dims.events.point.connect(self._follow_view)
        viewer.scene.camera.events.center.connect(self._follow_camera)
        QuitGuard(window, session)
        ContextGuard(viewer, window)
        window.destroyed.connect(partial(_abandon, session))

    @classmethod
    def of(cls, viewer: Viewer) -> "Workspace":
        """Return a viewer's workspace, making it if this is the first dock to ask."""
        window = viewer.window.main_menu.window()
        workspace: Workspace = window.findChild(cls) or cls(viewer, window)
        return workspace

    @property
    def views(self) -> dict[Annotation, AnnotationView]:
        """The annotations that are on show."""
        if self.session.project is None:
            return self._layer_views
        return {self._project_view.annotation: self._project_view} if self._project_view else {}

    @property
    def view(self) -> AnnotationView | None:
        """The visible one whose layer is selected, or else the topmost."""
        layers = self.viewer.layers
        selected = {layer.unique_id for layer in layers.selection}
        positions = {layer.unique_id: position for position, layer in enumerate(layers)}

        def rank(view: AnnotationView) -> tuple[bool, int]:
            own = {layer.unique_id for layer in (view.labels, *view.images) if layer is not None}
            return bool(own & selected), positions.get(view.images[0].unique_id, -1)

        visible = [view for view in self.views.values() if any(it.visible for it in view.images)]
        return max(visible, key=rank, default=None)

    def choose(
        self, references: Sequence[tuple[ImageLayer, Layer]], targets: Sequence[ImageLayer]
    ) -> None:
        """Note which layers to learn from and which to segment."""
        self.reference_layers = references
        self.target_layers = targets
        for image, labels in references:
            lay_on(labels, image)
        chosen = {image.unique_id for image, _ in references}
        is_other_data = self._last_run_layers and chosen and not chosen & self._last_run_layers
        if is_other_data:
            self._start_new_data()

    def read_layers(self) -> None:
        """Give the session the chosen layers as they are now. A project has its own images."""
        session = self.session
        self._follow_view()
        if session.project:
            return
        self._drop_broken_views()
        groups = {group[0].unique_id: group for group in channel_groups(self.viewer)}
        for view in list(self._layer_views.values()):
            if layers := groups.get(view.images[0].unique_id):
                self._update_view(view, layers)
        targets = [groups[it.unique_id] for it in self.target_layers if it.unique_id in groups]
        session.targets = [self._view_of(layers).annotation for layers in targets]
        pairs = [
            (image, labels)
            for image, labels in self.reference_layers
            if image.unique_id in groups and labels in self.viewer.layers and has_labels(labels)
        ]
        is_literal = session.label_kind == "classes"
        session.references = [
            snapshot(
                labels, image, self._images.get(groups[image.unique_id]), is_literal=is_literal
            )
            for image, labels in pairs
        ]
        self._last_run_layers |= {layers[0].unique_id for layers in targets}
        self._last_run_layers |= {image.unique_id for image, _ in pairs}
        self._follow_view()

    def go_to(self, region: Region | None) -> None:
        """Show a plane or a block, and select its result."""
        annotation = self.session.annotation_of(region)
        if region is None or annotation is None:
            return
        self._is_moving = True
        try:
            is_opening = annotation not in self.views
            if is_opening:
                self._show_file(annotation)
            view = self.views[annotation]
            self._show_labels(view)
            if len(self.views) > 1:
                self._show_only(view)
            # A scene that has no labels yet is first shown whole, to choose where to begin.
            view.go_to(region, zoom=bool(annotation.blocks) or not is_opening)
            self.viewer.layers.selection.active = view.labels
        except FewshotError as error:
            self.jobs.said.emit(str(error))
        finally:
            self._is_moving = False
        self._follow_view()

    def show_labels_in_view(self) -> None:
        """Give the image in view a result layer to paint on, though nothing has been run yet."""
        try:
            if self.view is None:
                self.read_layers()
        except FewshotError as error:
            self.jobs.said.emit(str(error))
        if (view := self.view) and view.labels is None:
            self.go_to(view.region)

    def accept(self) -> None:
        """Accept what the user sees."""
        self._follow_view()  # Hiding a layer changes that, with no event of its own here.
        self.session.accept()

    def collect_edits(self) -> None:
        """Take in any edit that napari did not announce, such as a script's."""
        for view in self.views.values():
            if view.labels is not None:
                view.labels.collect_edits()

    def close_project(self) -> bool:
        """Close the project. False if it has work that cannot be saved, and so stays open."""
        self.collect_edits()
        return self.session.close_project()

    def _view_of(self, layers: list[ImageLayer]) -> AnnotationView:
        for view in self._layer_views.values():
            if is_same(view.images[0], layers[0]):
                return view
        annotation = Annotation(layers[0].name, self._images.get(layers))
        view = self._layer_views[annotation] = AnnotationView(self.viewer, annotation, layers)
        self.session.add(annotation)
        return view

    def _update_view(self, view: AnnotationView, layers: list[ImageLayer]) -> None:
        """Follow an image's new name, data or planes. One of another shape starts again."""
        annotation = view.annotation
        image = self._images.get(layers)
        if image.shape != annotation.image.shape:
            self._drop(view)
            return
        annotation.name = layers[0].name
        view.images = layers
        is_turned = image.plane_axes != annotation.image.plane_axes
        if is_turned and view.labels is not None:
            view.labels.collect_edits()
        annotation.set_image(image)
        if is_turned and isinstance(view.labels, block_layer.Labels):
            view.labels.show_again()

    def _show_labels(self, view: AnnotationView) -> None:
        session = self.session
        pairs = () if session.project else self.reference_layers
        painted = [labels for _, labels in pairs if is_painted_on(labels)]
        is_new = view.labels is None or not view.annotation.blocks
        view.show_labels(painted, session.classes)
        if is_new and not session.project:
            view.select_a_class(session.classes)

    def _show_file(self, annotation: Annotation) -> None:
        project = self.session.project
        assert project is not None
        image = project.image_to_show(annotation)
        self.session.take_outside_corrections(annotation)
        self._remove_leftovers()
        before = self._project_view
        self._project_view = None
        self._project_view = show_file(self.viewer, annotation, image, before)
        if before is None:
            self._project_view.select_a_class(self.session.classes)
        project.autosave.write_late_masks()

    def _remove_leftovers(self) -> None:
        view = self._broken_view
        self._broken_view = None
        if view:
            remove_leftovers(self.viewer, view)

    def _show_only(self, view: AnnotationView) -> None:
        """Hide all other layers. Channels that the user had hidden stay so."""
        own = {layer.unique_id for layer in view.layers}
        hidden_by_user = {layer.unique_id for layer in view.images[1:]} - self._hidden
        for layer in self.viewer.layers:
            if layer.unique_id not in own and layer.visible:
                layer.visible = False
                self._hidden.add(layer.unique_id)
            elif layer.unique_id in own - hidden_by_user and not layer.visible:
                layer.visible = True
        self._hidden -= own

    def _drop(self, view: AnnotationView) -> None:
        del self._layer_views[view.annotation]
        view.close()
        self.session.remove(view.annotation)

    def _drop_broken_views(self, _event: Event | None = None) -> None:
        for view in [view for view in self._layer_views.values() if not view.is_whole]:
            self._drop(view)
        self._images.forget_removed()
        shown = self._project_view
        if shown and not shown.is_whole:
            self._project_view = None
            self._broken_view = shown
            shown.close()
            if shown.labels is not None:  # Labels that are no longer saved must not be painted on.
                shown.labels.editable = False
        present = {layer.unique_id for layer in self.viewer.layers}
        has_all_gone = self._last_run_layers and not self._last_run_layers & present
        if has_all_gone:
            self._start_new_data()

    def _start_new_data(self) -> None:
        """Forget what belonged to the last run's layers. A project has its own data."""
        if self.session.project is None:
            self._last_run_layers = set()
            self.session.start_new_data()

    def _follow_view(self, _event: Event | None = None) -> None:
        if self._is_moving:
            return
        view = self.view
        region = view.region if view else None
        has_moved = region != self.session.in_view
        self.session.in_view = region
        if view and has_moved and view.labels is not None:
            # Later, as this may be called while napari is changing its layers.
            self.jobs.deliver(self._outline_block)
        self.moved.emit()

    def _outline_block(self) -> None:
        if view := self.view:
            view.outline_block()

    def _follow_camera(self, _event: Event) -> None:
        view = self.view
        if view and view.annotation.is_scene:
            view.follow_camera()
            self._follow_view()

    def _on_result(self, annotation: Annotation, result: Segmented) -> None:
        if view := self.views.get(annotation):
            self._show_labels(view)
            view.expect(result)
            if self.shows_points:
                view.show_points(result)

    def _on_labels_changed(self) -> None:
        annotation = self.session.annotation_of(self.session.in_view)
        in_view = self.session.in_view
        if annotation and in_view and (annotation.is_scene or not in_view.is_whole_plane):
            self._follow_view()  # A stroke, or the first tiles, can change the block under review.
        self.labels_changed.emit()

    def _on_state_changed(self) -> None:
        self.state_changed.emit()

    def _on_project_changed(self) -> None:
        view = self._project_view
        self._project_view = None
        if view:
            remove_view(self.viewer, view)
        self._remove_leftovers()
        self._last_run_layers = set()
        self.project_changed.emit()

    def _on_complaint(self, problem: str) -> None:
        # The status line would soon be overwritten, and a full disk complains of every plane.
        if time.monotonic() > self._last_complaint + _SECONDS_BETWEEN_COMPLAINTS:
            self._last_complaint = time.monotonic()
            show_error(problem)


def _abandon(session: Session, _window: object = None) -> None:
    """Stop all work, as the window has gone. The user was asked about anything unsaved."""
    session.jobs.abandon()
    if project := session.project:
        session.project = None
        with suppress(FewshotError):
            project.autosave.flush()
        project.discard()
