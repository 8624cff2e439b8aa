site_name: napari-fewshot
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            members: false
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Tutorial: index.md
  - How to:
      - Outline lesions: lesions.md
      - Count nuclei: nuclei.md
      - Measure a volume: volume.md
      - Map a scene: scene.md
      - Review and correct: review.md
      - Run on a cluster: cluster.md
      - Score a method: evaluate.md
  - Reference:
      - The widget: widget.md
      - The command: command.md
      - Python: python.md
      - API: api.md
      - Measurements: measurements.md
      - Files and large images: files.md
      - Labels: labels.md
      - Contrast: contrast.md
      - Projects and results on disk: stored.md
      - Weights, licences and devices: weights.md
      - Limits: limits.md
  - Methods:
      - The probe: probe.md
      - CPS: cps.md
      - MPA: mpa.md
      - Following a stack: following.md
  - Figures:
      - Accuracy: results.md
      - Speed: speed.md
  - Development:
      - Architecture: architecture.md
      - Tests and releases: development.md
