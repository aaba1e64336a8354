# Trained on the over subset. Validation SSIM 0.94565 at epoch 8.
seed: 1
model: {name: compact, identity_start: true}
loss: {alpha: 0.0, beta: 0.03162, gamma: 3.0, delta: 0.0, colour: 0.0}
phase1: {patch: 128, patches_per_image: 3, epochs: 6, batch_size: 4, lr: 0.004, halve_every: 20}
phase2: {patch: 256, patches_per_image: 1, epochs: 2, batch_size: 4, lr: 0.001116, halve_every: 10}
discriminator: {start_epoch: 15, lr: 1.0e-05}
schedule: {decay: cosine, warmup: 0.05, average: 0.95}
data: {identity_share: 0.1, extra_validation: 0.0}
early_stopping: {patience: 3, min_delta: 0.0002}
