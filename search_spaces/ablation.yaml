# The recipes of the paper's Table 2, each trained to its end. The first is the reference. It needs GPUs.
recipes:
  LMSPEC: {base: lmspec}
  with SSIM term: {base: baseline}
  tuned:
    base: paper-under
    per_subset:
      over: {base: paper-over}
      combined: {base: paper-combined}
