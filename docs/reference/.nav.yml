nav:
  - python.md
  - columns.md
  - commands.md
  - configuration.md
  - rest-api.md
  - "*"
