title: "Table 3: VOGNet against ImgGrnd and VidGrnd"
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
  - {name: GT5 ImgGrnd, recipe: paper/imggrnd}
  - {name: GT5 VidGrnd, recipe: paper/vidgrnd}
  - {name: GT5 VOGNet, recipe: paper/vognet}
  - {name: P100 ImgGrnd, recipe: paper/imggrnd-p100, store: p100}
  - {name: P100 VidGrnd, recipe: paper/vidgrnd-p100, store: p100}
  - {name: P100 VOGNet, recipe: paper/vognet-p100, store: p100}
