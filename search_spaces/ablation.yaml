# The recipes of the paper's Table 2, and then ours, each trained to its end. The first is the reference. It needs GPUs.
recipes:
  LMSPEC: {base: lmspec}
  with SSIM term: {base: baseline}
  tuned:
    base: paper-under
    per_subset:
      over: {base: paper-over}
      combined: {base: paper-combined}
  lmspec-fast: {base: lmspec-fast}
