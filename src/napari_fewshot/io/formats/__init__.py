"""One module for each format. Its `read(path, as_labels)` gives an `ImageFile`. To add one, list it here."""

FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".webp", ".jp2"), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    ".dcm": "dicom",
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    ".zarr": "ome_zarr",
}

SIGNATURES = {".dcm": (128, b"DICM")}
"""For the formats whose files often have no suffix: where their mark is, and what."""
