# The paper's tuned recipe for overexposed frames (Table 1).
base: baseline
phase1: {batch_size: 64, lr: 2e-4}
phase2: {batch_size: 32, lr: 2e-4}
discriminator: {lr: 2e-5}
