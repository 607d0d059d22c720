# Table 3, P100
base: [paper/imggrnd, paper/p100]
