"""How often the report ranks a planted setting first, and how often it claims an effect in pure noise.

Usage: python -m benchmarks.importance [--runs N]
"""

import argparse
import itertools
import multiprocessing

from tests.report.planted import comes_first, found_effects
from tuner.config.space_file import load_space
from tuner.config.timeline import first_effect


def claims(name, seed):
    return any(effect.is_clear for effect in found_effects(name, seed).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--spaces", nargs="+", default=["quick", "demo", "compact", "lmspec-fast", "paper"])
    args = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name in args.spaces:
            seeds, counts = range(args.runs), []
            for is_late in (False, True):
                keys = [key for key in load_space(name).search if bool(first_effect(key)) == is_late]
                counts.append(sum(pool.starmap(comes_first, zip(itertools.repeat(name), seeds, itertools.cycle(keys)))))
            noise = sum(pool.starmap(claims, zip(itertools.repeat(name), seeds)))
            print(f"{name}, of {args.runs}: first {counts[0]} if early, {counts[1]} if late; {noise} claims in noise")


if __name__ == "__main__":
    main()
