"""Box selection, metrics and thresholds."""
