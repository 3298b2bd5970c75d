site_name: rbm_widgets
strict: true
theme:
  name: readthedocs
validation:
  links:
    anchors: warn
nav:
  - Start: index.md
  - The trainer: trainer.md
  - The workbench: workbench.md
  - Models and units: models.md
  - Deep and supervised models: deep.md
  - Settings: settings.md
  - Data: data.md
  - Likelihood: likelihood.md
  - Clusters and phases: multimodal.md
  - GPU and Dask: gpu.md
  - Moving from scikit-learn: scikit-learn.md
  - Files: files.md
  - Results: results.md
  - Architecture and contributing: architecture.md
  - API reference: api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            force_inspection: true
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
