# The real-time generator. It trains on a CPU.
base: baseline
model: {name: compact, identity_start: true}
loss: {alpha: 0, beta: 1.0, gamma: 1.0, delta: 0, colour: 0}
phase1: {patch: 256, patches_per_image: 4, epochs: 40, batch_size: 8, lr: 2e-3}
phase2: {patch: 512, patches_per_image: 1, epochs: 30, batch_size: 4, lr: 7e-4}
schedule: {decay: cosine, warmup: 0.05, average: 0.99}
