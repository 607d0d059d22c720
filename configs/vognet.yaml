# VOGNet on SPAT, at the released code's sizes: these are the defaults of vog/config.py.
model:
  objects: {layers: 1, relative_position: true}
  multimodal: {layers: 1, relative_position: true}
