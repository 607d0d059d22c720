# The paper's claim, on real photos: its three models, with and without contrastive groups. See docs/shipped.md.
title: ImgGrnd, VidGrnd and VOGNet on photos
base: shipped
settings: {model.bank: 0, train.epochs: 2, train.warmup_steps: 10}
seeds: [0, 1, 2]
choose_by: top1
split: test
rows:
  - {name: ImgGrnd, model.relations.layers: 0, data.strategy: svsq}
  - {name: VidGrnd, model.relations.across: false, data.strategy: svsq}
  - {name: VOGNet, data.strategy: svsq}
  - {name: ImgGrnd with groups, model.relations.layers: 0, data.strategy: spat}
  - {name: VidGrnd with groups, model.relations.across: false, data.strategy: spat}
  - {name: VOGNet with groups, data.strategy: spat}
columns:
  - {name: One photo, eval.strategy: svsq, metrics: [top1]}
  - {name: Four photos, eval.strategy: spat, metrics: [top1]}
