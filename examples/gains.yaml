recipe: {base: compact, model: {name: Gains}, phase1.epochs: 3, phase2.epochs: 1}
search:
  model.args.width: [8, 16, 32]
  loss.extra.edges: {low: 0.01, high: 1, log: true}
  phase1.lr: {low: 2e-3, high: 2e-2, log: true}
trials: 8
finals: {candidates: 1, seeds: 3}
