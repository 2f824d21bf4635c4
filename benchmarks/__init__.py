"""Benchmarks against the peers: `python -m benchmarks --data DIR [SECTION...]`."""
