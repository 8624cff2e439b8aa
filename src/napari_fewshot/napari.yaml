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
    - id: napari-fewshot.coins
      title: Open the coins sample
      python_name: napari_fewshot.sample:coin_layers
    - id: napari-fewshot.nuclei
      title: Open the nuclei sample
      python_name: napari_fewshot.drawn_samples:nuclei_layers
    - id: napari-fewshot.lesions
      title: Open the lesions sample
      python_name: napari_fewshot.drawn_samples:lesion_layers
    - id: napari-fewshot.fields
      title: Open the fields sample
      python_name: napari_fewshot.drawn_samples:field_layers
  widgets:
    - command: napari-fewshot.segment
      display_name: Segment from examples
    - command: napari-fewshot.review
      display_name: Review and correct
  menus:
    napari/layers/segment:
      - command: napari-fewshot.segment
      - command: napari-fewshot.review
  sample_data:
    - command: napari-fewshot.coins
      key: coins
      display_name: Coins, one labelled
    - command: napari-fewshot.nuclei
      key: nuclei
      display_name: Nuclei (synthetic)
    - command: napari-fewshot.lesions
      key: lesions
      display_name: Skin lesions (synthetic)
    - command: napari-fewshot.fields
      key: fields
      display_name: Fields (synthetic)
