# The paper's network, losses, phases and discriminator, trained with Muon from a start near the identity.
base: baseline
model: {identity_start: true}
optimiser: {name: muon, weight_decay: 0.1, clip: 0.05}
loss: {alpha: 0.05, beta: 0.3, gamma: 1.0, delta: 0.001}
phase1: {patches: 1000, epochs: 10, batch_size: 8, lr: 2e-3}
phase2: {patches: 150, epochs: 4, batch_size: 4, lr: 5e-4}
discriminator: {start_epoch: 2, lr: 1e-5}
schedule: {decay: cosine, warmup: 0.05, average: 0.98}
