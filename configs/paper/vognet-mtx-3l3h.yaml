# Appendix, Table 5
base: paper/vognet
model: {multimodal: {layers: 3, heads: 3}}
