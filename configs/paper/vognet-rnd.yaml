# Table 5
base: paper/vognet
data: {sampling: rnd}
