name: napari-fewshot
display_name: Few-shot segmentation
categories: ["Segmentation", "Annotation"]
contributions:
  commands:
    - id: napari-fewshot.segment
      title: Segment from examples
      python_name: napari_fewshot.gui.widget:FewshotWidget
    - id: napari-fewshot.review
      title: Review and correct
      python_name: napari_fewshot.gui.review:ReviewWidget
    - id: napari-fewshot.folder
      title: Segment a folder
      python_name: napari_fewshot.gui.folder:FolderWidget
    - id: napari-fewshot.read
      title: Open an image with its axes and pixel size
      python_name: napari_fewshot.gui.reader:get_reader
    - id: napari-fewshot.write
      title: Save labels like their image
      python_name: napari_fewshot.gui.writer:write_like_image
    - id: napari-fewshot.coins
      title: Open the coins sample
      python_name: napari_fewshot.sample:coin_layers
    - id: napari-fewshot.nuclei
      title: Open the nuclei sample
      python_name: napari_fewshot.sample.drawn:nuclei_layers
    - id: napari-fewshot.scan
      title: Open the scan sample
      python_name: napari_fewshot.sample.scan:scan_layers
    - id: napari-fewshot.lesions
      title: Open the lesions sample
      python_name: napari_fewshot.sample.drawn:lesion_layers
    - id: napari-fewshot.fields
      title: Open the fields sample
      python_name: napari_fewshot.sample.drawn:field_layers
  widgets:
    - command: napari-fewshot.segment
      display_name: Segment from examples
    - command: napari-fewshot.review
      display_name: Review and correct
      tabify: true
    - command: napari-fewshot.folder
      display_name: Segment a folder
  readers:
    - command: napari-fewshot.read
      filename_patterns:
        # Not TIFF or JPEG: napari would ask which reader to use for every such file.
        ["*.dcm", "*.nii", "*.nii.gz", "*.nrrd", "*.svs", "*.zarr", "*.czi", "*.nd2", "*.lif",
         "*.geojson", "*.gpkg", "*.shp", "*.roi"]
      accepts_directories: true
  writers:
    - command: napari-fewshot.write
      display_name: Labels like their image, or polygons
      layer_types: ["labels"]
      filename_extensions: [".tif", ".tiff", ".png", ".nii", ".nii.gz", ".nrrd", ".zarr", ".geojson"]
  menus:
    napari/layers/segment:
      - command: napari-fewshot.segment
      - command: napari-fewshot.review
      - command: napari-fewshot.folder
  sample_data:
    - command: napari-fewshot.coins
      key: coins
      display_name: Coins, one labelled
    - command: napari-fewshot.nuclei
      key: nuclei
      display_name: Nuclei (synthetic)
    - command: napari-fewshot.scan
      key: scan
      display_name: Scan of a belly (synthetic)
    - command: napari-fewshot.lesions
      key: lesions
      display_name: Skin lesions (synthetic)
    - command: napari-fewshot.fields
      key: fields
      display_name: Fields (synthetic)
