# Tunes the real-time generator. A training takes seconds on a GPU, and minutes on a CPU.
recipe: {base: compact}
search:
  loss.beta: {low: 0.01, high: 1, log: true}
  loss.colour: {low: 0.01, high: 0.5, log: true}
  phase1.lr: {low: 3e-4, high: 4e-3, log: true}
  schedule.warmup: {low: 0.01, high: 0.3, log: true}
  schedule.average: [0.98, 0.995, 0.999]
  phase2.lr: {low: 1e-4, high: 1.5e-3, log: true}
trials: 40
rungs: {phase1: [4, 12]}
finals: {candidates: 2, seeds: 3}
