# A first look at your own data: a short search with the compact generator, sized for two CPU cores.
recipe:
  base: compact
  phase1: {patch: 128, patches_per_image: 3, epochs: 6, batch_size: 8, lr: 1e-3}
  phase2: {patch: 256, patches_per_image: 1, epochs: 2, batch_size: 4, lr: 3e-4}
  schedule: {average: 0.95}
  early_stopping: {patience: 3, min_delta: 0.0002}
search:
  loss.beta: {low: 0.03, high: 2, log: true}
  loss.gamma: {low: 0.3, high: 3, log: true}
  phase1.lr: {low: 4e-4, high: 4e-3, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 1e-4, high: 1.5e-3, log: true}
trials: 10
budget: 26m  # Binds only on slow machines.
rungs: {phase1: [2]}
finals: {candidates: 1, seeds: 2}
