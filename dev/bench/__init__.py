"""Benchmarks. Run each as ``python -m dev.bench.NAME``; docs/performance.md has the figures."""
