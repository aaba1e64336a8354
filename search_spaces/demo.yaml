# What `tuner demo` runs: every stage of a sweep, on tiny patches, in about two minutes on two cores.
# The reference is untuned: the paper's optimiser, learning rates, batch sizes and loss weights, on the compact generator.
recipe:
  base: baseline
  model: {name: compact, identity_start: true}
  phase1: {patch: 64, patches: 160, epochs: 6, halve_every: 3}
  phase2: {patch: 128, patches: 32, epochs: 2, halve_every: 1}
  discriminator: {start_epoch: 1}
search:
  optimiser.name: [adam, muon]
  loss.alpha: {low: 0.01, high: 0.5, log: true}
  loss.beta: {low: 0.05, high: 2, log: true}
  loss.delta: {low: 1e-4, high: 0.25, log: true}
  phase1.lr: {low: 1e-4, high: 2e-2, log: true}
  phase1.batch_size: [8, 16, 32]
  phase2.lr: {low: 1e-4, high: 3e-3, log: true}
trials: 16
rungs: {phase1: [1, 3]}
finals: {candidates: 1, seeds: 3}
