# Stock's side of headline.py. The recipe is the best with Adam, at this length, that we found on validation.
recipe:
  base: compact
  optimiser: {name: adam, weight_decay: 0, clip: 0.02}
  loss: {beta: 0.1}
  phase1: {patch: 64, patches: 2000, epochs: 5, batch_size: 4, lr: 1.5e-3}
  phase2: {patch: 128, patches: 500, epochs: 1, batch_size: 2, lr: 4e-4}
  schedule: {average: 0.95}
  data: {identity_share: 0}
search:
  loss.beta: {low: 0.02, high: 1, log: true}
  phase1.lr: {low: 5e-4, high: 5e-3, log: true}
  phase1.batch_size: [4, 8, 16]
  phase2.lr: {low: 1e-4, high: 1.5e-3, log: true}
