# Table 3, GT5
base: [vidgrnd, paper/base]
