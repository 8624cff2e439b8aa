"""From references to a segmenter, and from images to predictions: plan, run, write."""
