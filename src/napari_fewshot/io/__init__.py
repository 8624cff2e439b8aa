"""Read and write files: images, masks, polygons, tables and saved segmenters."""
