# Table 3, GT5
base: [imggrnd, paper/base]
