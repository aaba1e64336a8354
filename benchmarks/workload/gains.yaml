recipe:
  base: compact
  model: {name: Gains, args: {width: 16}}
  loss: {beta: 0.25, extra: {edges: 0.1}}
  phase1: {patch: 64, patches: 480, epochs: 8, batch_size: 16, lr: 3e-3}
  phase2: {patch: 128, patches: 120, epochs: 2, batch_size: 4, lr: 5e-4}
  schedule: {average: 0.9}
  data: {identity_share: 0}
search:
  model.args.width: [8, 16, 32]
  loss.beta: {low: 0.03, high: 3, log: true}
  loss.extra.edges: {low: 0.01, high: 10, log: true}
  phase1.lr: {low: 1e-3, high: 1e-1, log: true}
  phase2.lr: {low: 1e-4, high: 3e-2, log: true}
trials: 20
