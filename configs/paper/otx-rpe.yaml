# Table 7
base: paper/vognet
model: {multimodal: {layers: 0}}
