# The shipped model. docs/shipped.md is its card.
model: {kind: relations, bank: 2048}
data: {strategy: sep, clips: 2, sampling: cs+rnd}
eval: {strategy: svsq}
train:
  epochs: 3
  batch: 32
  lr: 0.002
  weight_decay: 0.1
  warmup_steps: 40
  schedule: cosine
  cuda_graphs: false
  precision: fp32
