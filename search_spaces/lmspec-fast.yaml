# Tunes Endo-LMSPEC, with the start and the optimiser of the lmspec-fast recipe. It is sized for GPUs.
recipe: {base: lmspec-fast}
search:
  loss.alpha: {low: 0.005, high: 1, log: true}
  loss.beta: {low: 0.03, high: 2, log: true}
  loss.gamma: {low: 0.3, high: 3, log: true}
  loss.delta: {low: 1e-5, high: 1e-2, log: true}
  phase1.lr: {low: 1e-3, high: 8e-3, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 1e-4, high: 2e-3, log: true}
  phase2.batch_size: [2, 4, 8]
  discriminator.lr: {low: 1e-6, high: 2e-4, log: true}
  discriminator.start_epoch: {low: 0, high: 3}
trials: 60
rungs: {phase1: [2, 5]}
finals: {candidates: 2, seeds: 3}
