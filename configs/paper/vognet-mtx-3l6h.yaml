# Table 7
base: paper/vognet
model: {multimodal: {layers: 3, heads: 6}}
