# Tunes Endo-LMSPEC. The references are the tuned recipes of the paper's Table 1. It needs GPUs.
recipe:
  base: paper-under
  early_stopping: {patience: 8, min_delta: 0.0005}
per_subset:
  over: {base: paper-over}
  combined: {base: paper-combined}
search:
  loss.alpha: {low: 0.02, high: 2, log: true}
  loss.beta: {low: 0.02, high: 2, log: true}
  loss.gamma: {low: 0.1, high: 4, log: true}
  loss.delta: {low: 1e-3, high: 1, log: true}
  phase1.lr: {low: 3e-5, high: 1.5e-3, log: true}
  phase1.batch_size: [16, 32, 64]
  phase2.lr: {low: 2e-5, high: 1e-3, log: true}
  phase2.batch_size: [8, 16, 32]
  discriminator.lr: {low: 1e-6, high: 2e-4, log: true}
  discriminator.start_epoch: {low: 5, high: 25, step: 5}
trials: 60
rungs: {phase1: [6, 18], phase2: [8]}
finals: {candidates: 2, seeds: 3}
