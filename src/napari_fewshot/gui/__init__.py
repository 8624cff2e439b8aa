"""The napari side. No other package imports napari or Qt."""
