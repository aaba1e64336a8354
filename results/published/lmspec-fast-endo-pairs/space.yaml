# The lmspec-fast space, with an eighth of its recipe's pixels, to fit two CPU cores.
recipe:
  base: baseline
  model: {identity_start: true}
  optimiser: {name: muon, weight_decay: 0.1, clip: 0.05}
  loss: {alpha: 0.02, beta: 0.3, gamma: 1.0, delta: 1e-4}
  phase1: {patches: 800, epochs: 2, batch_size: 8, lr: 4e-3}
  phase2: {patches: 48, epochs: 2, batch_size: 2, lr: 1e-3}
  discriminator: {start_epoch: 1, lr: 1e-5}
  schedule: {decay: cosine, warmup: 0.05, average: 0.95}
search:
  loss.alpha: {low: 0.002, high: 0.5, log: true}
  loss.beta: {low: 0.03, high: 2, log: true}
  loss.gamma: {low: 0.3, high: 3, log: true}
  loss.delta: {low: 1e-5, high: 1e-2, log: true}
  phase1.lr: {low: 1e-3, high: 1.2e-2, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 1e-4, high: 3e-3, log: true}
  phase2.batch_size: [1, 2, 4]
  discriminator.lr: {low: 1e-6, high: 2e-4, log: true}
  discriminator.start_epoch: {low: 0, high: 1}
trials: 16
rungs: {phase1: [1]}
finals: {candidates: 1, seeds: 3}
