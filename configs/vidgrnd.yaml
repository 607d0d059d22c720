# The video baseline: objects attend to each other, but not to the sentence.
model:
  objects: {relative_position: false}
  multimodal: {layers: 0}
