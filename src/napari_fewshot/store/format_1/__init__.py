"""Upgrade the projects and output folders of format version 1, as they are opened."""

from collections.abc import Sequence
from contextlib import closing

from napari_fewshot.core.image import Source
from napari_fewshot.io.atomic import replacing
from napari_fewshot.store.database import Database
from napari_fewshot.store.format_1 import project, results
from napari_fewshot.store.layout import Layout
from napari_fewshot.store.records import FORMAT_VERSION, Choices


def upgrade(layout: Layout, choices: Choices, sources: Sequence[Source]) -> list[str]:
    """Bring a store to the present format, and return what the user should know of that."""
    notices = []
    if not layout.is_project:
        notices = results.upgrade(layout, choices, sources)
    elif project.is_format_1(layout, choices):
        if not layout.database.exists():
            # Built aside, so that an upgrade that is cut short starts again.
            with replacing(layout.database) as draft, closing(Database(draft)) as database:
                notices = project.upgrade(layout, database, sources)
        project.put_away(layout)
        choices.format_version = FORMAT_VERSION
        choices.write(layout.choices)
    return notices
