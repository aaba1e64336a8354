# What `tuner demo` runs: every stage of a sweep, on tiny patches, in a few minutes on two cores.
recipe:
  base: compact
  loss: {alpha: 0.05, beta: 0.1, delta: 0.002}
  phase1: {patch: 64, patches_per_image: 2, epochs: 6, batch_size: 8, lr: 3e-3}
  phase2: {patch: 128, patches_per_image: 1, epochs: 3, batch_size: 4, lr: 1e-3}
  discriminator: {start_epoch: 1, lr: 1e-4}
  schedule: {average: 0.9}
  data: {identity_share: 0.1}
  early_stopping: {patience: 3, min_delta: 0.0002}
search:
  loss.alpha: {low: 0.01, high: 0.5, log: true}
  loss.beta: {low: 0.03, high: 2, log: true}
  loss.gamma: {low: 0.3, high: 4, log: true}
  loss.delta: {low: 1e-4, high: 1e-2, log: true}
  phase1.lr: {low: 1e-3, high: 1.5e-2, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 2e-4, high: 4e-3, log: true}
  discriminator.lr: {low: 1e-5, high: 3e-4, log: true}
  discriminator.start_epoch: {low: 0, high: 2}
trials: 10
rungs: {phase1: [2]}
finals: {candidates: 1, seeds: 2}
