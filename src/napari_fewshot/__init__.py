"""Label one or a few images and get the rest segmented.

fit            Learn from images and their labels.
load           Open a saved segmenter.
Segmenter      What both return. It can predict, be adjusted and be saved.
segment_files  Segment files and folders into a folder of masks.
Outcome        What became of one file.
measure        Count objects, and measure their area and intensity.
watch          Follow the progress of any of these, or cancel it.

Examples
--------
>>> from napari_fewshot import fit
>>> from napari_fewshot.sample import coins
>>> stack, labels = coins()  # Twelve planes; the first is labelled.
>>> fit([(stack, labels)]).predict(stack[1]).shape
(256, 256)
"""

import lazy_loader

# napari imports this package at every start, so the numerics wait until they are asked for.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
