title: "Table 5: contrastive (CS) against random (Rnd) sampling, in training / testing"
base: paper/base
store: gt5
seeds: [0, 1, 2]
columns:
  - {name: SEP, data.strategy: sep, metrics: [acc, vacc]}
  - {name: TEMP, data.strategy: temp, metrics: [acc]}
  - {name: SPAT, data.strategy: spat, metrics: [acc]}
rows:
  - {name: Rnd / CS, recipe: paper/vognet-rnd}
  - {name: CS+Rnd / CS, recipe: paper/vognet}
  - {name: CS+Rnd / Rnd, recipe: paper/vognet, eval.sampling: rnd}
