# Table 3, P100
base: [paper/vidgrnd, paper/p100]
