base: recipe.yaml
grid:
  custom.loss.gamma: [0, 2]
