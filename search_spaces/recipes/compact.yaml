# The real-time generator. It trains for one fault in about a minute on one CPU core.
base: baseline
model: {name: compact, identity_start: true}
optimiser: {name: muon, weight_decay: 0.05, clip: 0.02}
loss: {alpha: 0, beta: 0.4, gamma: 1.0, delta: 0, colour: 0}
phase1: {patch: 64, patches: 4000, epochs: 6, batch_size: 16, lr: 6e-3}
phase2: {patch: 256, patches: 600, epochs: 2, batch_size: 2, lr: 2e-3}
discriminator: {start_epoch: 1}
schedule: {decay: cosine, warmup: 0.05, average: 0.98}
data: {identity_share: 0.1}
per_subset:
  # A short training does not learn to tell good frames from overexposed ones, so they only cost it accuracy.
  over:
    loss: {beta: 0.2}
    data: {identity_share: 0.03}
  # The model for video has to tell them from both faults, which takes more of them, and whole ones.
  combined:
    loss: {beta: 0.3}
    phase1: {patches: 6000}
    phase2: {patch: 512, patches: 750, batch_size: 1, lr: 1.5e-3}
    data: {identity_share: 0.17}
