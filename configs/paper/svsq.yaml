# The paper trains SVSQ at batch 4 with either kind of proposals.
data: {strategy: svsq}
train: {batch: 4}
