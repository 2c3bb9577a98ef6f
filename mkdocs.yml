site_name: napari-shir
site_description: Recommends diagnosed cases from your archive while you read a pathology slide
copyright: For research, not for diagnosis.
site_dir: build/site
use_directory_urls: false  # so that the site also opens from a disk

theme:
  name: material
  font: false  # or each page would fetch them from Google
  icon:
    logo: material/microscope
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: deep purple
      toggle: { icon: material/weather-night, name: Dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: deep purple
      toggle: { icon: material/weather-sunny, name: Light }

markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

hooks: [scripts/site_links.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Installing: install.md
  - Tutorials:
      - tutorials/pathologist.md
      - tutorials/researcher.md
      - tutorials/trainee.md
  - How to:
      - Use the viewer: viewer.md
      - Compare and replay: comparing.md
      - Keep cases, labels and outlines: annotating.md
      - Import cases: cases.md
      - Undo a change: history.md
      - Search by report: reports.md
      - Train and evaluate: training.md
      - Export and import paths: paths.md
      - Look after a library: upkeep.md
      - Use a GPU or a cluster: scaling.md
  - Concepts:
      - model.md
      - resemblance.md
      - fusion.md
  - Reference:
      - commands.md
      - python.md
      - HTTP: server.md
      - Slide formats: slides.md
      - categories.md
      - formats.md
      - limits.md
  - Measurements:
      - results.md
      - speed.md
      - studies.md
  - development.md
