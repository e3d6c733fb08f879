nav:
  - how-it-works.md
  - guarantees.md
  - "*"
