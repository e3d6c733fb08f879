"""Benchmarks. Run each as ``python -m dev.bench.NAME``; docs/reference/performance.md has the figures."""
