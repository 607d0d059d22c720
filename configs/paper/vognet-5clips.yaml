# Table 6
base: paper/vognet
data: {clips: 5}
train: {epochs: 8}
