title: "Table 6: clips in a training group, tested on SPAT with four"
base: paper/base
store: gt5
seeds: [0, 1, 2]
rows:
  - {name: 2 clips, recipe: paper/vognet-2clips}
  - {name: 3 clips, recipe: paper/vognet-3clips}
  - {name: 5 clips, recipe: paper/vognet-5clips}
