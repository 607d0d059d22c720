# HC-STVG, whose rivals are in each clip already. It is untuned: see docs/benchmarks.md.
base: shipped
data: {clips: 1}
train: {epochs: 10, batch: 16, lr: 0.001}
