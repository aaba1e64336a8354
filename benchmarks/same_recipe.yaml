# Both sides of `headline.py --same-recipe`: headline.yaml's first recipe and ranges, in epochs at which both can prune.
recipe:
  base: compact
  optimiser: {name: muon, weight_decay: 0.1, clip: 0.02}
  loss: {beta: 0.1}
  phase1: {patch: 64, patches: 1733, epochs: 3, batch_size: 12, lr: 9e-3}
  phase2: {patch: 128, patches: 500, epochs: 1, batch_size: 4, lr: 1e-3}
  schedule: {average: 0.95}
  data: {identity_share: 0}
search:
  loss.beta: {low: 0.02, high: 1, log: true}
  phase1.lr: {low: 4e-3, high: 1.6e-2, log: true}
  phase1.batch_size: [8, 12, 16]
  phase2.lr: {low: 3e-4, high: 3e-3, log: true}
trials: 16
