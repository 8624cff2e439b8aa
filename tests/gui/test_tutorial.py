"""The manual's first page, by the menus."""

import pytest
from menus import MENUS, open_from_menu, trigger


@pytest.mark.parametrize("menu", MENUS)
@pytest.mark.parametrize("by_button", [True, False], ids=["Review button", "Review menu entry"])
def test_review_lists_what_the_run_made_and_opens_no_second_dock(viewer, wait, menu, by_button):
    trigger(viewer, "File", "Open Sample", "Few-shot segmentation", "Coins")
    widget = open_from_menu(viewer, menu=menu)
    widget.method.forms["probe"].fields["size"].value = "112"
    widget.run_button.click()
    wait(lambda: not widget.is_running)
    if by_button:
        widget.review_button.click()
    review = open_from_menu(viewer, "Review and correct", menu)
    assert review.table.model().rowCount() == 12
    assert len(viewer.window.dock_widgets) == 2
    order = [item.region.plane_number for item in review.table.items]
    viewer.dims.set_current_step(0, order[5])
    for expected in order[:2]:
        review.next_button.click()
        assert viewer.dims.current_step[0] == expected
