# The quick checks of .ci/run, with the versions that CI uses. Install with `make hooks`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint (ruff, mypy, import order)
        entry: make lint
        language: system
        pass_filenames: false
      - id: docs
        name: make docs (links, generated reference)
        entry: make docs
        language: system
        pass_filenames: false
