"""The how-to on volumes: from one box to millilitres."""

import numpy as np
import pytest
from menus import open_from_menu

from napari_fewshot.sample.scan import scan_layers


def test_one_box_gives_a_volume_with_no_run_before_it(viewer, wait):
    (scan, placement, _), (labels, _, _) = scan_layers()
    viewer.add_image(scan, **placement)
    widget = open_from_menu(viewer)
    widget.method.forms["probe"].fields["size"].value = "112"
    review = widget.open_review()
    viewer.dims.set_current_step(0, 8)
    review.click_tool.setChecked(True)
    inside = np.argwhere(labels[8])
    corners = np.array([inside.min(0), inside.max(0)])
    review.click_tool.point_at(review.session.in_view, corners, 1)
    wait(lambda: not review.click_tool.jobs.queue.is_busy)

    review.accept_button.click()
    assert viewer.dims.current_step[0] in (7, 9)
    wait(lambda: not widget.is_running)
    result = viewer.layers["scan segmented"]
    assert result.data.sum() * np.prod(result.scale) / 1000 == pytest.approx(226, rel=0.1)

    viewer.dims.ndisplay = 3
    assert not review.click_tool.isChecked()
    assert result.mouse_pan
