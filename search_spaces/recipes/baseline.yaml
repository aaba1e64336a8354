# Endo-LMSPEC as in the baseline row of the paper's Table 1. Every other recipe starts from this one.
seed: 0
model: {name: lmspec}
loss: {alpha: 0.25, beta: 0.25, gamma: 1.0, delta: 0.25}
phase1: {patch: 128, patches_per_image: 10, epochs: 40, batch_size: 32, lr: 1e-4, halve_every: 20}
phase2: {patch: 256, patches_per_image: 6, epochs: 30, batch_size: 8, lr: 1e-4, halve_every: 10}
discriminator: {start_epoch: 15, lr: 1e-5}
early_stopping: null
