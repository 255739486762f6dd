site_name: runparity
site_dir: build/docs
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css:
  - site.css
hooks:
  - scripts/docs/hooks.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - tutorial.md
  - Guides:
      - guides/install.md
      - guides/check-a-model.md
      - guides/check-a-file.md
      - guides/look-inside-a-file.md
      - guides/known-defects.md
      - guides/write-cases.md
      - guides/run-suites.md
      - guides/find-the-cause.md
      - guides/baselines.md
      - guides/nightly.md
      - guides/bisect.md
      - guides/hunt.md
      - guides/certify.md
      - guides/add-a-runner.md
      - guides/devices.md
  - Explanations:
      - explanations/judge.md
      - architecture.md
  - Reference:
      - reference/statuses.md
      - reference/commands.md
      - reference/configuration.md
      - reference/inputs.md
      - reference/runners.md
      - reference/suites.md
      - reference/reports.md
      - reference/python-api.md
      - reference/formats.md
  - Results:
      - results.md
      - findings.md
      - changelog.md
