"""Reading and writing: images, labels and saved segmenters."""
