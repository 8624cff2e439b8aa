"""Reach the plugin as a user does: through the entries of napari's menu bar."""

MENUS = {"Layers": ["Layers", "Segment"], "Plugins": ["Plugins", "Few-shot segmentation"]}


def trigger(viewer, *path):
    """Choose the entry at the end of a path of menu titles. A title need only start as given."""
    menu = viewer.window.main_menu
    for title in path[:-1]:
        menu = _entry(menu, title).menu()
    _entry(menu, path[-1]).trigger()


def open_from_menu(viewer, title="Segment from examples", menu="Layers"):
    """Return the dock widget with this title, choosing its menu entry unless it is open."""
    name = f"{title} (Few-shot segmentation)"
    if name not in viewer.window.dock_widgets:
        trigger(viewer, *MENUS[menu], title)
    return viewer.window.dock_widgets[name]


def _entry(menu, title):
    return next(each for each in menu.actions() if each.text().replace("&", "").startswith(title))
