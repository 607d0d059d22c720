# Appendix, Table 5
base: paper/vidgrnd
model: {objects: {layers: 3, heads: 3}}
