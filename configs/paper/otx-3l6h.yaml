# Table 7
base: paper/vidgrnd
model: {objects: {layers: 3, heads: 6}}
