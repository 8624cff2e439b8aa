"""The order in which planes are shown to the user."""

from collections.abc import Iterable, Sequence

from napari_fewshot.annotation.sheet import Place, Sheet


def is_open(place: Place) -> bool:
    return place.record.state not in ("accepted", "reference")


def review_order(sheets: Iterable[Sheet], suggested: Sequence[Place] = ()) -> list[Place]:
    """The planes suggested for labelling, then the most doubtful, those not yet predicted, and the finished ones."""
    ranks = {place: rank for rank, place in enumerate(suggested)}

    def urgency(place: Place) -> tuple[float, ...]:
        if not is_open(place):
            return (2,)
        doubt = place.record.doubt
        return (0, ranks[place]) if place in ranks else (1, 1 if doubt is None else -doubt)

    return sorted((place for sheet in sheets for place in sheet.places()), key=urgency)


def step_through(order: Sequence[Place], current: Place | None, by: int) -> Place | None:
    """The open plane after or before the current one, going round."""
    places = [place for place in order if is_open(place)]
    if not places:
        return None
    return places[(places.index(current) + by) % len(places)] if current in places else places[0]
