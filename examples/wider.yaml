# For `tuner resume --space`: new ranges for a `quick` sweep, a setting more, and one recipe by hand.
search:
  phase1.lr: {low: 3e-3, high: 4e-2, log: true}
  optimiser.clip: [0.01, 0.02, 0.05]
try:
  - {phase1.lr: 1.2e-2, loss.beta: 0.2}
