# For `tuner resume --space`: the search of `quick` with a wider range, a setting more, and one recipe by hand.
search:
  loss.beta: {low: 0.05, high: 1.5, log: true}
  optimiser.weight_decay: {low: 0.02, high: 0.5, log: true}
  phase1.lr: {low: 3e-3, high: 4e-2, log: true}
  phase1.batch_size: [12, 16, 24]
  phase2.lr: {low: 8e-4, high: 4e-3, log: true}
  optimiser.clip: [0.01, 0.02, 0.05]
try:
  - {phase1.lr: 1.2e-2, loss.beta: 0.2}
