# Go on from the shipped weights with a few corrected clips: give --init-from shipped.
base: shipped
data: {clips: 1}
train: {epochs: 10, batch: 8, lr: 0.0002, weight_decay: 0, warmup_steps: 0}
