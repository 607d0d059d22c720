# With a P100 store the paper halves the batch, except under SVSQ: add train.batch=4 there.
train: {batch: 2}
