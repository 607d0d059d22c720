"""The metrics of other grounding benchmarks, on the results that users get."""
