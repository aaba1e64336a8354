# The real-time generator. It trains in about a minute on one CPU core.
base: baseline
model: {name: compact, identity_start: true}
optimiser: {name: muon, weight_decay: 0.1, clip: 0.02}
loss: {alpha: 0, beta: 0.3, gamma: 1.0, delta: 0, colour: 0}
phase1: {patch: 64, patches: 8000, epochs: 3, batch_size: 16, lr: 5e-3}
phase2: {patch: 256, patches: 400, epochs: 2, batch_size: 2, lr: 1.5e-3}
discriminator: {start_epoch: 1}
schedule: {decay: cosine, warmup: 0.05, average: 0.98}
data: {identity_share: 0.1}
