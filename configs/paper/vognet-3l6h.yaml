# Table 7
base: paper/vognet-mtx-3l6h
model: {objects: {layers: 3, heads: 6}}
