recipe:
  base: compact
  loss: {beta: 0.25}
  phase1: {patch: 64, patches: 480, epochs: 8, batch_size: 16, lr: 3e-3}
  phase2: {patch: 128, patches: 120, epochs: 2, batch_size: 4, lr: 5e-4}
  schedule: {average: 0.9}
  data: {identity_share: 0}
search:
  loss.beta: {low: 0.03, high: 3, log: true}
  optimiser.weight_decay: {low: 0.01, high: 1, log: true}
  phase1.lr: {low: 1e-3, high: 5e-2, log: true}
  phase1.batch_size: [8, 16, 32]
  phase2.lr: {low: 1e-4, high: 1e-2, log: true}
trials: 20
