"""Turn a region of any type, range and orientation into the picture that the encoders expect."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_fewshot.core.arrays import Array, Mask, PlaneShape, RGBImage
from napari_fewshot.core.image import Image
from napari_fewshot.core.labels import resize_nearest
from napari_fewshot.core.orientation import Turn, upright_turn
from napari_fewshot.core.region import Box, Region
from napari_fewshot.core.tile import Tile
from napari_fewshot.features.contrast import Contrast, Limits, stretch
from napari_fewshot.features.padding import MIN_CONTENT_SIDE, fill_gaps, valid_pixels
from napari_fewshot.features.projection import ChannelProjection, project
from napari_fewshot.features.sampling import (
    are_of_one_take,
    next_to,
    parts_of,
    planes_at,
    planes_throughout,
)
from napari_fewshot.features.value_range import Sample, measure_range

_MIN_SIDE_ON_A_LEVEL = 1024
"""No network takes more, so a larger region is read from a coarser level if there is one."""
_SAMPLED_PLANES = 6
_COMPARED_SHAPE = (1024, 1024)
_MIN_RANGE_OF_A_MIDDLE = 0.25
"""Of the whole tile's. With less, the middle is taken to show only background."""
_MAX_MISFIT_OF_REVERSED_BANDS = 0.6


class Seen(NamedTuple):
    """A tile, and how it lies on its plane."""

    tile: Tile
    region: Region
    """What it shows, which leaves out a frame of padding."""
    turn: Turn = Turn()

    def turned_back(self, grid: Array) -> Array:
        """Lay values on the tile, in their last two axes, as the plane is stored."""
        return np.ascontiguousarray(self.turn.undo(grid, (-2, -1)))


@dataclass(frozen=True)
class View:
    """How to show regions to an encoder. The references decide it."""

    contrast: Contrast = field(default_factory=Contrast)
    projection: ChannelProjection | None = None
    channels: tuple[int, ...] | None = None
    """The channels to use. By default, all."""
    ignores_alpha: bool = False
    usual_turn: Turn | None = None
    """That of the references, for an image that has no directions. With None, none is turned."""
    has_flat_background: bool = False
    usual_shape: PlaneShape | None = None
    """That of the references. In a plane of this shape, a border hides a part and adds nothing."""
    limits: tuple[Limits, ...] | None = None
    """Those of one whole stack or scene. With None, each region gets its own."""

    def for_image(
        self, image: Image, *, is_tiled: bool = False, is_one_take: bool = False
    ) -> "View":
        """Fix the contrast for all of an image whose regions share it.

        A stack of unrelated pictures does not. With `is_one_take`, that is not looked into.
        """
        view = self._with_band_order(image)
        if self.contrast.rule != "auto" or not shares_contrast(image, is_tiled=is_tiled):
            return view
        if not (is_one_take or self._is_one_take(image)):
            return view
        samples = view.samples(image)
        limits = self.contrast.limits_for(samples, is_rgb=image.is_rgb, is_map=image.is_map)
        return replace(view, limits=limits)

    def read(self, region: Region, shape: PlaneShape | None = None) -> Seen:
        """Read a region upright. One smaller than `shape` is mirrored up to it, to keep its scale.

        Without a `shape`, a frame of padding is cut off.
        """
        sample, shown = self.sample(region, shape)
        return Seen(self.tile(sample, region), shown, self.turn(region.image))

    def picture(self, region: Region) -> RGBImage:
        """Show a region as an encoder sees it, but laid as it is stored. Padding is black."""
        seen = self.read(region)
        rgb = seen.turn.undo(seen.tile.rgb * seen.tile.valid[..., None])
        picture = np.zeros((*region.shape, 3), np.uint8)
        inside = seen.region.box.relative_to(region.box)
        picture[inside.slices] = resize_nearest(rgb, inside.shape)
        return picture

    def tile(self, sample: Sample, region: Region) -> Tile:
        """Make the tile that a method sees of a region's sample."""
        return Tile(*sample, to_rgb(self.stretched(sample, region), self.projection))

    def stretched(self, sample: Sample, region: Region) -> Array:
        """Return a sample's channels in 0..255, not yet made into three."""
        return stretch(sample.pixels, self.limits or self._own_limits(sample, region))

    def turn(self, image: Image) -> Turn:
        """Return the turn that brings an image's planes upright."""
        if self.usual_turn is None:
            return Turn()
        return upright_turn(image.plane_directions) or self.usual_turn

    def sample(self, region: Region, shape: PlaneShape | None = None) -> tuple[Sample, Region]:
        """Read a region's pixels upright, with their gaps filled. Also returns what they show."""
        source = region.coarsened(_MIN_SIDE_ON_A_LEVEL)
        pixels = self.pixels(source)
        valid = valid_pixels(pixels, has_flat_background=self.has_flat_background)
        turn = self.turn(region.image)
        if (
            shape is None
            and turn.pair(region.shape) != self.usual_shape
            and (box := _content(valid))
        ):
            pixels = pixels[box.slices]
            valid = valid[box.slices]
            inside = source.with_box(box.shifted(source.box.top, source.box.left))
            region = inside.at_level(region.level)
        pixels = fill_gaps(pixels, valid)
        if shape and region.shape != shape:
            wanted = np.multiply(shape, source.shape) // region.shape
            widths = [(0, int(extra)) for extra in wanted - source.shape]
            pixels = np.pad(pixels, [*widths, (0, 0)], "symmetric")
            valid = np.pad(valid, widths, "symmetric")
        return Sample(turn.apply(pixels), turn.apply(valid)), region

    def samples(self, image: Image) -> list[Sample]:
        """Read enough of an image to know its values."""
        planes = self._planes_to_measure(image)
        return [self.sample(part)[0] for plane in planes for part in parts_of(plane)]

    def pixels(self, region: Region) -> Array:
        """Read the channels that are used."""
        pixels = region.read(self.channels)
        is_rgba = self.ignores_alpha and pixels.shape[-1] == 4 and not self.channels
        return pixels[..., :3] if is_rgba else pixels

    def _planes_to_measure(self, image: Image) -> list[Region]:
        depths = self.contrast.depths
        return planes_at(image, depths) if depths else planes_throughout(image, _SAMPLED_PLANES)

    def _is_one_take(self, image: Image) -> bool:
        """Tell a volume or a film from separate pictures, where its file does not say."""
        # ImageJ calls any stack's axis z, so a name alone says nothing.
        has_steps = any(axis.name in "tz" and axis.spacing for axis in image.axes)
        if image.plane_count == 1 or has_steps or image.section:
            return True
        parts = [plane.middle(_COMPARED_SHAPE) for plane in self._planes_to_measure(image)[:3]]
        pairs = ([self.sample(it, it.shape)[0] for it in (part, next_to(part))] for part in parts)
        return all(are_of_one_take(*pair) for pair in pairs)

    def _own_limits(self, sample: Sample, region: Region) -> Sequence[Limits]:
        """A tile goes by its middle, or a bright neighbour in a mosaic would leave it dark."""
        image = region.image
        measure = partial(self.contrast.limits_for, is_rgb=image.is_rgb, is_map=image.is_map)
        of_all = measure([sample])
        if region.is_whole_plane:
            return of_all
        height, width = sample.valid.shape
        middle = np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4]
        of_middle = measure([Sample(sample.pixels[middle], sample.valid[middle])])
        return [
            inner if np.ptp(inner) >= _MIN_RANGE_OF_A_MIDDLE * np.ptp(outer) else outer
            for inner, outer in zip(of_middle, of_all, strict=True)
        ]

    def _with_band_order(self, image: Image) -> "View":
        """Reverse three band files if the references' bands clearly run the other way."""
        usual = np.array([ends for band in self.contrast.usual for ends in band.channel_ends])
        is_set = image.source is not None and image.source.set_name is not None
        if not (is_set and image.is_map and image.channels == len(usual) == 3) or self.channels:
            return self
        own = np.array(measure_range(self.samples(image)).channel_ends)
        if own.shape != usual.shape:
            return self
        # Only how the bands differ from one another counts, in any units.
        own, usual = ((it - it.mean(axis=0)) / (np.ptp(it) or 1) for it in (own, usual))
        straight, backwards = (np.linalg.norm(order - usual) for order in (own, own[::-1]))
        is_reversed = backwards < _MAX_MISFIT_OF_REVERSED_BANDS * straight
        return replace(self, channels=(2, 1, 0)) if is_reversed else self


def shares_contrast(image: Image, *, is_tiled: bool) -> bool:
    """Tell a stack, or a tiled scene or slide, whose values mean the same throughout.

    The tiles of any other plane get their own, as a mosaic's fields are exposed one by one.
    """
    return image.plane_count > 1 or (is_tiled and (image.is_map or image.is_rgb))


def on_tile(values: Array, seen: Seen, region: Region) -> Array:
    """Bring values that cover a region, such as its labels, onto the tile that was read from it."""
    part = values[seen.region.box.relative_to(region.box).slices]
    height, width = seen.tile.valid.shape
    return resize_nearest(seen.turn.apply(part), (height, width))


def to_rgb(channels: Array, projection: ChannelProjection | None) -> RGBImage:
    """Make a picture of any number of channels in 0..255."""
    if projection and len(projection) == channels.shape[-1] + 1:
        return project(channels, projection)
    if channels.shape[-1] == 3:
        return np.ascontiguousarray(channels)
    if channels.shape[-1] == 1:
        return channels.repeat(3, axis=-1)
    # The channels are dealt in turn to red, green and blue, where the brightest shows.
    colours = [channels[..., colour::3].max(axis=-1, initial=0) for colour in range(3)]
    return np.stack(colours, axis=-1)


def _content(valid: Mask) -> Box | None:
    """Return the box around the valid pixels, if that cuts something off and leaves enough."""
    if valid.all() or not valid.any():
        return None
    box = Box.around(valid)
    return box if min(box.shape) >= MIN_CONTENT_SIDE else None
