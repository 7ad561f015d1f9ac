"""Tiny models, a stand-in Hub and slow references, for the tests and the benchmarks."""
