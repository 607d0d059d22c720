# Appendix, Table 5
base: paper/vidgrnd
model: {objects: {layers: 2, heads: 3}}
