recipe:
  base: lmspec-fast
  loss: {alpha: 0.25, beta: 0.25, delta: 1e-3}
  phase1: {patch: 64, patches: 112, epochs: 8, batch_size: 8, lr: 1.5e-3}
  phase2: {patch: 128, patches: 24, epochs: 2, batch_size: 2, lr: 3e-4}
  discriminator: {start_epoch: 1}
  schedule: {average: 0.9}
search:
  loss.alpha: {low: 0.005, high: 1, log: true}
  loss.beta: {low: 0.03, high: 3, log: true}
  loss.delta: {low: 1e-5, high: 1e-1, log: true}
  phase1.lr: {low: 5e-4, high: 3e-2, log: true}
  phase2.lr: {low: 5e-5, high: 5e-3, log: true}
trials: 20
