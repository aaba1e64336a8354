# The space of headline.py. `--set` makes its recipe longer or shorter.
recipe:
  base: compact
  loss: {beta: 1.0}
  phase1: {patch: 128, patches_per_image: 2, epochs: 22, batch_size: 8, lr: 1e-3}
  phase2: {patch: 256, patches_per_image: 1, epochs: 4, batch_size: 4, lr: 3e-4}
  schedule: {average: 0.95}
  data: {identity_share: 0}
search:
  loss.beta: {low: 0.03, high: 3, log: true}
  loss.gamma: {low: 0.3, high: 3, log: true}
  phase1.lr: {low: 1e-4, high: 6e-3, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 5e-5, high: 2e-3, log: true}
trials: 32
rungs: {phase1: [1, 4, 10]}
finals: {candidates: 2, seeds: 2}
