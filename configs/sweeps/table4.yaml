title: "Table 4: trained on one strategy (rows), tested on another (columns)"
base: paper/base
store: gt5
seeds: [0, 1, 2]
columns:
  - {name: SVSQ, eval.strategy: svsq, metrics: [acc, sacc]}
  - {name: TEMP, eval.strategy: temp, metrics: [acc, sacc]}
  - {name: SPAT, eval.strategy: spat, metrics: [acc, sacc]}
rows:
  - {name: SVSQ, recipe: paper/vognet-svsq}
  - {name: TEMP, recipe: paper/vognet-temp}
  - {name: SPAT, recipe: paper/vognet}
