# Table 3, P100
base: [paper/vognet, paper/p100]
