# The paper's network, losses, phases and discriminator, trained with Muon from a start near the identity.
base: baseline
model: {identity_start: true}
optimiser: {name: muon, weight_decay: 0.1, clip: 0.05}
loss: {alpha: 0.02, beta: 0.3, gamma: 1.0, delta: 1e-4}
phase1: {patches: 1250, epochs: 8, batch_size: 8, lr: 4e-3}
phase2: {patches: 400, epochs: 4, batch_size: 2, lr: 1e-3}
discriminator: {start_epoch: 2, lr: 1e-5}
schedule: {decay: cosine, warmup: 0.05, average: 0.98}
