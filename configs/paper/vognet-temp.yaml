# Table 4
base: paper/vognet
data: {strategy: temp}
