# Table 6
base: paper/vognet
data: {clips: 3}
train: {epochs: 13}
