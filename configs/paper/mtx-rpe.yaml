# Table 7
base: paper/vognet
model: {objects: {layers: 0}}
