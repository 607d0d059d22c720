title: "Appendix, Table 5: layers and heads of the transformers, on SPAT"
base: paper/base
store: gt5
seeds: [0, 1, 2]
rows:
  - {name: ImgGrnd, recipe: paper/imggrnd}
  - {name: "+OTx (1L, 3H)", recipe: paper/vidgrnd}
  - {name: "+OTx (2L, 3H)", recipe: paper/otx-2l3h}
  - {name: "+OTx (2L, 6H)", recipe: paper/otx-2l6h}
  - {name: "+OTx (3L, 3H)", recipe: paper/otx-3l3h}
  - {name: "+OTx (3L, 6H)", recipe: paper/otx-3l6h}
  - {name: VOGNet, recipe: paper/vognet}
  - {name: "VOGNet, MTx (2L, 3H)", recipe: paper/vognet-mtx-2l3h}
  - {name: "VOGNet, MTx (2L, 6H)", recipe: paper/vognet-mtx-2l6h}
  - {name: "VOGNet, MTx (3L, 3H)", recipe: paper/vognet-mtx-3l3h}
  - {name: "VOGNet, MTx (3L, 6H)", recipe: paper/vognet-mtx-3l6h}
  - {name: "VOGNet, both (3L, 6H)", recipe: paper/vognet-3l6h}
