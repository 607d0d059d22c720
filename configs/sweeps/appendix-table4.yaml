title: "Appendix, Table 4: trained on GT5 or P100, tested on P100"
base: paper/base
store: gt5
seeds: [0, 1, 2]
split: test
columns:
  - {name: SVSQ, recipe: paper/svsq, metrics: [acc, sacc]}
  - {name: SEP, data.strategy: sep, metrics: [acc, vacc, sacc]}
  - {name: TEMP, data.strategy: temp}
  - {name: SPAT, data.strategy: spat}
rows:
  - {name: ImgGrnd GT5, recipe: paper/imggrnd, eval_store: p100}
  - {name: ImgGrnd P100, recipe: paper/imggrnd-p100, store: p100}
  - {name: VidGrnd GT5, recipe: paper/vidgrnd, eval_store: p100}
  - {name: VidGrnd P100, recipe: paper/vidgrnd-p100, store: p100}
  - {name: VOGNet GT5, recipe: paper/vognet, eval_store: p100}
  - {name: VOGNet P100, recipe: paper/vognet-p100, store: p100}
