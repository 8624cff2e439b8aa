name: napari-fewshot
display_name: Few-shot segmentation
categories: ["Segmentation", "Annotation"]
contributions:
  commands:
    - id: napari-fewshot.segment
      title: Segment from examples
      python_name: napari_fewshot.gui.widget:FewshotWidget
    - id: napari-fewshot.coins
      title: Open the coins sample
      python_name: napari_fewshot.sample:coin_layers
  widgets:
    - command: napari-fewshot.segment
      display_name: Segment from examples
  menus:
    napari/layers/segment:
      - command: napari-fewshot.segment
  sample_data:
    - command: napari-fewshot.coins
      key: coins
      display_name: Coins, one labelled
