"""Benchmarks in their published layouts, as the records of an annotations file."""
