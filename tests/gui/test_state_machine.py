"""Random sequences of what a user does during runs, in a real viewer with a real model."""

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from menus import open_from_menu
from PIL import Image
from support import scene

IMAGES, TRUTH = map(np.stack, zip(*map(scene, range(4)), strict=True))
IMAGES, TRUTH = IMAGES[:, ::2, ::2], (TRUTH[:, ::2, ::2] == 3).astype(np.uint8)
UNSET = -1


class User(RuleBasedStateMachine):
    """Knows which pixels must never change, in a stack and a photo: planes 0 to 2, and 3."""

    def __init__(self, viewer, qtbot, folder):
        super().__init__()
        self.viewer, self.qtbot, self.folder = viewer, qtbot, folder
        self.painted, self.accepted = np.full(TRUTH.shape, UNSET), np.full(TRUTH.shape, UNSET)
        self.strokes = []
        self.left_behind = []
        self.widget = open_from_menu(viewer)
        self.session = self.widget.session
        self.workspace = self.widget.workspace
        if folder:
            tifffile.imwrite(folder / "a.tif", IMAGES[:3], photometric="rgb")
            Image.fromarray(IMAGES[3]).save(folder / "b.png")
            self.open_project()
        else:
            viewer.add_image(IMAGES[:3], name="a")
            viewer.add_image(IMAGES[3], name="b")
        self.widget.method.forms["probe"].fields["size"].value = "56"
        self.teach()

    def teach(self):
        if not self.folder:
            self.workspace.read_layers()
        self.draw(0, TRUTH[0] > 0, 1)
        self.accept(0)

    def open_project(self):
        self.session.open_project(self.folder)
        self.finish()

    @property
    def places(self):
        annotations = sorted(self.session.annotations, key=lambda annotation: annotation.name)
        return [plane for annotation in annotations for plane in annotation.image.planes()]

    def labels_of(self, number):
        return self.session.annotation_of(self.places[number])

    def show(self, number):
        self.workspace.go_to(place := self.places[number])
        return self.viewer.layers.selection.active, place.index

    def draw(self, number, where, value):
        layer, region = self.show(number)
        where = where & (layer.data[region] != value)  # napari reports no others.
        if where.any():
            layer.data_setitem(
                (*[np.full(where.sum(), at) for at in region[:-2]], *np.nonzero(where)), value
            )
            self.strokes.append((number, where, self.painted[number].copy()))
            self.painted[number][where] = value

    @rule(number=st.integers(0, 3), top=st.integers(0, 40), value=st.sampled_from([0, 1, 2]))
    def paint(self, number, top, value):
        self.draw(number, abs(np.indices(TRUTH.shape[1:])[0] - top) < 4, value)

    @rule(milliseconds=st.sampled_from([0, 30, 100]))
    def run(self, milliseconds):
        self.session.run()
        self.qtbot.wait(milliseconds)

    @rule()
    def finish(self):
        self.qtbot.waitUntil(lambda: not self.widget.is_running, timeout=60_000)
        assert "failed" not in self.widget.status.text()

    @rule()
    def cancel(self):
        self.widget.cancel_button.click()

    @rule(number=st.integers(0, 3))
    def accept(self, number):
        layer, region = self.show(number)
        shown = layer.data[region].copy()
        self.workspace.accept()
        if self.labels_of(number).state(self.places[number]) == "accepted":
            self.accepted[number] = shown

    @rule(number=st.sampled_from([0, 3]))
    def undo(self, number):
        """It takes back a run, which leaves every edit, or else the image's last stroke."""
        layer, _ = self.show(number)
        layer.undo()
        own = [n for n, stroke in enumerate(self.strokes) if (stroke[0] == 3) == (number == 3)]
        if own and not np.array_equal(
            self.edits(plane := self.strokes[own[-1]][0]), self.painted[plane]
        ):
            _, where, self.painted[plane] = self.strokes.pop(own[-1])
            self.accepted[plane][where] = UNSET

    @rule(is_image=st.booleans())
    def delete_a_layer(self, is_image):
        layer, _ = self.show(3)
        image = self.workspace.view.images[0]
        self.viewer.layers.remove(image if is_image else layer)
        if self.folder:  # The files still have it all.
            return
        if is_image:
            self.left_behind.append((layer, layer.data.copy()))
            self.viewer.add_image(IMAGES[3], name="b")
        self.workspace.read_layers()
        self.painted[3] = self.accepted[3] = UNSET
        self.strokes = [stroke for stroke in self.strokes if stroke[0] != 3]

    @precondition(lambda self: self.folder)
    @rule()
    def reopen(self):
        assert self.workspace.close_project()
        self.open_project()

    def edits(self, number):
        annotation = self.labels_of(number)
        plane = self.places[number]
        return np.where(annotation.by_hand(plane), annotation.labels(plane).astype(int), UNSET)

    @invariant()
    def no_edit_is_lost(self):
        for number, place in enumerate(self.places):
            view = self.workspace.views.get(self.labels_of(number))
            shown = (
                view.labels.data[place.index]
                if view and view.labels is not None
                else self.labels_of(number).labels(place)
            )
            expected = np.where(
                self.painted[number] != UNSET, self.painted[number], self.accepted[number]
            )
            np.testing.assert_array_equal(shown[expected != UNSET], expected[expected != UNSET])
            np.testing.assert_array_equal(self.edits(number), self.painted[number])
        for layer, data in self.left_behind:
            np.testing.assert_array_equal(layer.data, data)

    def teardown(self):
        self.finish()
        if self.folder:
            self.reopen()
        self.no_edit_is_lost()
        self.workspace.close_project()
        self.viewer.layers.clear()


@pytest.mark.parametrize("in_project", [True, False], ids=["project", "layers"])
def test_no_sequence_loses_a_hand_edit(make_napari_viewer, qtbot, tmp_path_factory, in_project):
    viewer = make_napari_viewer()
    run_state_machine_as_test(
        lambda: User(viewer, qtbot, tmp_path_factory.mktemp("project") if in_project else None),
        settings=settings(
            max_examples=4,
            stateful_step_count=25,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
