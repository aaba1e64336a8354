"""The verdict's coverage, and its power for a gain of 0.005 SSIM, on simulated finals. Run it from the checkout.

Usage: python -m benchmarks.verdict [SWEEPS]
"""

import itertools
import sys
from dataclasses import replace

from tests.sweep.simulated import World, coverage, share, verdicts


def main(sweeps=4000):
    print("groups  faults  finalists  least coverage  power")
    for groups, faults, finalists in itertools.product((3, 5, 20), (("over",), ("over", "under")), (1, 2)):
        usual = World(groups, faults, finalists, gain=0.005)
        others = [replace(usual, gain=0), replace(usual, equal_groups=True), replace(usual, gain=0, seed_luck=0.01)]
        found = {world: verdicts(world, sweeps, seed=1) for world in (usual, *others)}
        least = min(coverage(world, each) for world, each in found.items())
        print(f"{groups:6}{len(faults):8}{finalists:11}{least:16.1%}{share('better', found[usual]):7.0%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
