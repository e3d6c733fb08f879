# The site's navigation. A folder's pages are listed by file name, unless it has a .nav.yml of its own.
ignore: repository/  # the files outside docs/ that pages link to
nav:
  - index.md
  - glob: getting-started/
  - glob: guides/
  - glob: concepts/
  - glob: reference/
  - "*"
  - For contributors:
      - architecture.md
