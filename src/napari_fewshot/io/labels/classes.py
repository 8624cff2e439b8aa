"""Find which attribute of some polygons names their class, and give each class a label."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from natsort import natsorted

from napari_fewshot.core.errors import FewshotError
from napari_fewshot.core.guess import Guess
from napari_fewshot.core.limits import MAX_CLASSES
from napari_fewshot.io.labels.outlines import Outline

BACKGROUND = 0
IGNORED = -1
UNCLASSIFIED = -2

_CLASS_FIELDS = (
    "classification",
    "class",
    "class_name",
    "classname",
    "label",
    "category",
    "landcover",
    "land_cover",
    "landuse",
    "cover",
    "type",
    "class_id",
    "classid",
    "value",
    "dn",
    "code",
    "group",
    "name",
)
"""The likeliest first."""
_NOT_CLASSES = ("objecttype", "object_type", "islocked", "fid")
_SPECIAL_NAMES = {
    "background": BACKGROUND,
    "_background_": BACKGROUND,
    "ignore*": BACKGROUND,  # QuPath's word for what is not to be measured.
    "region*": UNCLASSIFIED,  # QuPath's frame around what was annotated.
    "__ignore__": IGNORED,
}


class Classes(NamedTuple):
    """The classes of some polygons."""

    labels: list[int]
    """Each polygon's, or `BACKGROUND`, `IGNORED` or `UNCLASSIFIED`."""
    names: dict[int, str]
    guesses: tuple[Guess, ...] = ()


def classes_of(outlines: Sequence[Outline], known: Mapping[int, str], field: str | None) -> Classes:
    """Label polygons by `field`, or by the likeliest. A name in `known` keeps its label."""
    if all(_is_our_own(outline) for outline in outlines) and field is None:
        pairs = [(int(each.fields["label"]), str(each.fields["class"])) for each in outlines]
        names = {label: name for label, name in pairs if name != f"Class {label}"}
        return Classes([label for label, _ in pairs], names)
    columns = _columns(outlines)
    if field is not None and field not in columns:
        raise FewshotError(f"it has no field '{field}'. It has: {', '.join(columns) or 'none'}.")
    chosen = field or _likeliest(columns)
    if chosen is None:
        return Classes([1] * len(outlines), {})
    guesses = []
    if field is None and len(columns) > 1 and chosen.lower() not in ("classification", "class"):
        guesses.append(Guess(f"The field '{chosen}' holds the classes", "class_field", "NAME"))
    values = columns[chosen]
    texts = {value for value in values if value and value.lower() not in _SPECIAL_NAMES}
    if not texts:
        return Classes([_SPECIAL_NAMES.get(value.lower(), 1) for value in values], {})
    if all(text.isdecimal() for text in texts):
        numbers = {text: int(text) for text in texts}
        names = {}
    else:
        numbers = numbered(natsorted(texts), known)
        names = {label: name for name, label in numbers.items()}
    # A polygon that has no class, among others that have one, may be anything.
    labels = [numbers.get(it, _SPECIAL_NAMES.get(it.lower(), UNCLASSIFIED)) for it in values]
    return Classes(labels, names, tuple(guesses))


def numbered(names: Sequence[str], known: Mapping[int, str]) -> dict[str, int]:
    """Give each name the label that it has in `known`, or else the lowest that is free."""
    labels = {name: label for label, name in known.items() if name in names}
    taken = set(labels.values())
    free = (label for label in range(1, len(taken) + len(names) + 1) if label not in taken)
    return labels | dict(zip((name for name in names if name not in labels), free, strict=False))


def _is_our_own(outline: Outline) -> bool:
    return isinstance(outline.fields.get("label"), int) and "class" in outline.fields


def _columns(outlines: Sequence[Outline]) -> dict[str, list[str]]:
    """Return each field's values as text, which is empty where a polygon has none."""
    fields = dict.fromkeys(name for outline in outlines for name in outline.fields)
    columns = {name: [_text(each.fields.get(name)) for each in outlines] for name in fields}
    return {
        name: values
        for name, values in columns.items()
        if any(values) and name.lower() not in _NOT_CLASSES
    }


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else ""
    return str(value).strip() if isinstance(value, str | int) else ""


def _likeliest(columns: Mapping[str, list[str]]) -> str | None:
    """Take a field with a usual name, or else one of a few words or numbers that repeat."""
    few = [
        name
        for name, values in columns.items()
        if len(set(values)) <= MAX_CLASSES
        and (name == "classification" or values.count("") <= len(values) / 2)
    ]
    by_lower_case = {name.lower(): name for name in few}
    if usual := next((name for name in _CLASS_FIELDS if name in by_lower_case), None):
        return by_lower_case[usual]
    repeating = [name for name in few if 1 < len(set(columns[name])) < len(columns[name])]
    words = [name for name in repeating if not "".join(columns[name]).isdecimal()]
    candidates = words or repeating
    if len(candidates) > 1:
        raise FewshotError(
            f"any of the fields {', '.join(candidates)} could hold the classes. "
            "Say which with class_field."
        )
    return candidates[0] if candidates else None
