# Table 3, GT5
base: [vognet, paper/base]
