# A small sweep for the synthetic clips of `vog data synth`. See docs/sweeps.md.
title: Layers, heads and thresholds of the multi-modal transformer
base: demo
settings: {train.epochs: 3}  # at 10, every row has learnt the task
grid:
  model.multimodal.layers: [1, 2]
  model.multimodal.heads: [2, 4]
thresholds: [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
