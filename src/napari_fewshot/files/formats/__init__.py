"""One module for each format. Its `read(path, as_labels)` gives an `ImageFile`. To add one, list it here."""

FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    ".dcm": "dicom",
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    ".zarr": "ome_zarr",
}
