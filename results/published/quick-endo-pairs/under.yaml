# Trained on the under subset. Validation SSIM 0.95455 at epoch 7.
seed: 0
model:
  name: compact
  args: {}
  output: null
  multiple: null
  identity_start: true
  start: null
  start_checksum: null
optimiser: {name: muon, weight_decay: 0.04452, clip: 0.02}
loss:
  alpha: 0.0
  beta: 0.07909
  gamma: 1.0
  delta: 0.0
  colour: 0.0
  extra: {}
phase1: {patch: 64, patches_per_image: null, patches: 1800, epochs: 6, batch_size: 16, lr: 0.01341, halve_every: 20}
phase2: {patch: 256, patches_per_image: null, patches: 180, epochs: 2, batch_size: 2, lr: 0.002611, halve_every: 10}
discriminator: {start_epoch: 1, lr: 1.0e-05}
schedule: {decay: cosine, warmup: 0.05, average: 0.95}
data: {identity_share: 0.1, extra_validation: 0.0, validation_frames: 24, quarter_turns: false}
objective: ssim
early_stopping: null
