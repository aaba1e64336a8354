# The paper's optimiser, schedule and loss weights, on the compact generator.
recipe:
  base: baseline
  model: {name: compact, identity_start: true}
  loss: {delta: 0}
  phase1: {patch: 64, patches: 480, epochs: 8, batch_size: 16, lr: 1e-4, halve_every: 4}
  phase2: {patch: 128, patches: 120, epochs: 2, batch_size: 4, lr: 1e-4, halve_every: 1}
search:
  loss.alpha: {low: 0.01, high: 1, log: true}
  loss.beta: {low: 0.03, high: 3, log: true}
  phase1.lr: {low: 1e-4, high: 1e-2, log: true}
  phase1.batch_size: [8, 16, 32]
  phase2.lr: {low: 3e-5, high: 3e-3, log: true}
trials: 20
