title: "Table 7: object transformer (OTx), multi-modal transformer (MTx) and relative position (RPE), on SPAT"
base: paper/base
store: gt5
seeds: [0, 1, 2]
rows:
  - {name: ImgGrnd, recipe: paper/imggrnd}
  - {name: "+OTx (1L, 3H)", recipe: paper/vidgrnd}
  - {name: "+OTx (1L, 3H) +RPE", recipe: paper/otx-rpe}
  - {name: "+MTx (1L, 3H)", recipe: paper/mtx}
  - {name: "+MTx (1L, 3H) +RPE", recipe: paper/mtx-rpe}
  - {name: "+OTx (3L, 6H)", recipe: paper/otx-3l6h}
  - {name: VOGNet (+OTx +MTx +RPE), recipe: paper/vognet}
  - {name: "VOGNet, MTx (3L, 6H)", recipe: paper/vognet-mtx-3l6h}
  - {name: "VOGNet, both (3L, 6H)", recipe: paper/vognet-3l6h}
