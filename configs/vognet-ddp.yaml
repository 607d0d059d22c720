# For several GPUs: 16 times the paper's batch, with the learning rate scaled by the root of that.
# A starting point, not tuned on ActivityNet-SRL.
base: vognet
train: {batch: 64, lr: 4.0e-4, warmup_steps: 500}
