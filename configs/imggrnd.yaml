# The image baseline: each proposal is scored on its own.
model:
  objects: {layers: 0}
  multimodal: {layers: 0}
