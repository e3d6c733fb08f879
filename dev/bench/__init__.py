"""Benchmarks. Run each as ``python -m dev.bench.NAME``; it prints its figures beside their targets."""
