"""Synthetic clips of shapes that act on each other. A clip's id determines all of it."""

EXTRACTOR = {"name": "synthetic", "version": 1}
DEFAULT_CLIPS = 6000
MAX_CLIPS = 1_000_000  # their records are held in memory
