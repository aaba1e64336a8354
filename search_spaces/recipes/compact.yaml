# The real-time generator. It trains in minutes on two CPU cores.
base: baseline
model: {name: compact, identity_start: true}
loss: {alpha: 0, beta: 0.1, gamma: 1.0, delta: 0, colour: 0}
phase1: {patch: 256, patches_per_image: 4, epochs: 34, batch_size: 4, lr: 1.5e-3}
phase2: {patch: 512, patches_per_image: 1, epochs: 24, batch_size: 2, lr: 4e-4}
schedule: {decay: cosine, warmup: 0.05, average: 0.995}
data: {identity_share: 0.1}
