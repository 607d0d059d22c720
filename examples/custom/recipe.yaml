base: small
custom:
  model: {use: "model.py:DotProduct", width: 32}
  loss: {use: "loss.py:focal", gamma: 1}
