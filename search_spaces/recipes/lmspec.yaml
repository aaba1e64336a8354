# Plain LMSPEC: the baseline without its SSIM term.
base: baseline
loss: {gamma: 0}
