# Trained on the over subset. Validation SSIM 0.94292 at epoch 4.
seed: 1
model: {name: lmspec, identity_start: true}
optimiser: {name: muon, weight_decay: 0.1, clip: 0.05}
loss: {alpha: 0.02, beta: 0.3, gamma: 1.0, delta: 0.0001, colour: 0.0}
phase1: {patch: 128, patches_per_image: null, patches: 800, epochs: 2, batch_size: 8, lr: 0.004, halve_every: 20}
phase2: {patch: 256, patches_per_image: null, patches: 48, epochs: 2, batch_size: 2, lr: 0.001, halve_every: 10}
discriminator: {start_epoch: 1, lr: 1.0e-05}
schedule: {decay: cosine, warmup: 0.05, average: 0.95}
data: {identity_share: 0.0, extra_validation: 0.0}
early_stopping: null
