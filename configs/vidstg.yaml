# VidSTG. It is untuned: see docs/benchmarks.md.
base: shipped
train: {batch: 16, lr: 0.001}
