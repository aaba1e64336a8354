# A first look at your own data: a short search with the compact generator, sized for two CPU cores.
recipe:
  base: compact
  loss: {beta: 0.3}
  phase1: {patch: 64, patches: 2000, epochs: 6, batch_size: 16, lr: 7e-3}
  phase2: {patch: 256, patches: 120, epochs: 2, batch_size: 2, lr: 1.5e-3}
  schedule: {average: 0.95}
  data: {identity_share: 0.1}
  early_stopping: {patience: 3, min_delta: 0.0002}
search:
  loss.beta: {low: 0.03, high: 2, log: true}
  loss.gamma: {low: 0.3, high: 3, log: true}
  phase1.lr: {low: 2e-3, high: 2e-2, log: true}
  phase1.batch_size: [8, 16, 32]
  phase2.lr: {low: 3e-4, high: 4e-3, log: true}
trials: 10
budget: 26m  # Binds only on slow machines.
rungs: {phase1: [2]}
finals: {candidates: 1, seeds: 2}
