# Table 6
base: paper/vognet
data: {clips: 2}
train: {epochs: 20}
