# A first look at your own data: a short search with the compact generator, in about ten minutes on two CPU cores.
# Epochs and validation have fixed sizes, so more data costs no more, but for its test split.
recipe:
  base: compact
  phase1: {patch: 64, patches: 1800, epochs: 6, batch_size: 16, lr: 7e-3}
  phase2: {patch: 256, patches: 180, epochs: 2, batch_size: 2, lr: 2e-3}
  schedule: {average: 0.95}
  data: {validation_frames: 24}
per_subset:
  combined:
    phase1: {patches: 3000}
    phase2: {patch: 512, patches: 320, batch_size: 1, lr: 1.5e-3}
    data: {identity_share: 0.22}
search:
  loss.beta: {low: 0.05, high: 1.5, log: true}
  optimiser.weight_decay: {low: 0.02, high: 0.5, log: true}
  phase1.lr: {low: 3e-3, high: 2e-2, log: true}
  phase1.batch_size: [12, 16, 24]
  phase2.lr: {low: 8e-4, high: 4e-3, log: true}
trials: 10
budget: 21m  # It binds on slower machines, where the finals get fewer seeds.
rungs: {phase1: [1, 3]}
finals: {candidates: 1, seeds: 3}
