# What each part of vognet-plus adds. See docs/plus.md.
title: vognet-plus without each of its parts
base: vognet-plus
seeds: [0, 1, 2]
rows:
  - {name: vognet-plus}
  - {name: no calibration, eval.threshold: 0.2}
  - {name: no ranking loss, train.ranking: 0}
  - {name: no role names, model.role_names: false}
  - {name: no rotary attention, model.rotary: false, model.objects.relative_position: true}
  - {name: no bank, model.bank: 0}
  - {name: no prior or bank, model.prior: false}
  - name: narrow VOGNet
    train.ranking: 0
    model: {role_names: false, rotary: false, prior: false, objects.relative_position: true}
columns:
  - {name: Shapes, store: shapes, metrics: [sacc]}
  - {name: Videos, store: videos, metrics: [acc, top1]}
