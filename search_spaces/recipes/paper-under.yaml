# The paper's tuned recipe for underexposed frames (Table 1).
base: baseline
phase1: {epochs: 50}
phase2: {epochs: 40}
discriminator: {start_epoch: 20}
