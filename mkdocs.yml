site_name: napari-fewshot
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - How to:
      - Outline lesions: lesions.md
      - Count nuclei: nuclei.md
      - Map a scene: scene.md
      - Review and correct: review.md
      - Run on a cluster: cluster.md
      - Score a method: evaluate.md
  - Reference:
      - The widget: widget.md
      - The command: command.md
      - Python: python.md
      - Measurements: measurements.md
      - Files and large images: files.md
      - Weights, licences and devices: weights.md
      - Limits: limits.md
  - Methods:
      - The probe: probe.md
      - CPS: cps.md
      - MPA: mpa.md
  - Figures:
      - Accuracy: results.md
      - Speed: speed.md
  - Development:
      - Architecture: architecture.md
      - Tests and releases: development.md
