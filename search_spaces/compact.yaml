# Tunes the real-time generator. A training takes about a minute on one CPU core.
recipe: {base: compact}
search:
  loss.beta: {low: 0.05, high: 2, log: true}
  optimiser.weight_decay: {low: 0.01, high: 0.5, log: true}
  phase1.lr: {low: 2e-3, high: 1.5e-2, log: true}
  phase2.lr: {low: 4e-4, high: 4e-3, log: true}
  phase2.batch_size: [1, 2, 4]
trials: 40
rungs: {phase1: [1]}
finals: {candidates: 2, seeds: 3}
