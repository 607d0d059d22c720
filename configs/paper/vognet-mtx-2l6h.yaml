# Appendix, Table 5
base: paper/vognet
model: {multimodal: {layers: 2, heads: 6}}
