"""The words of the tables, in plain terms."""

WORDS = {
    "reference": "the recipe that the search started from, and that the others have to beat",
    "proposal": "a recipe that the search chose",
    "by hand": "a recipe from the space's try list",
    "fork": "a trial that shares another's phase 1, and differs in later settings",
    "control": "a trial's copy without the discriminator",
    "final": "a training on a fresh seed, which shows whether a good score was luck",
    "origin": "the trial that a fork, a control or a final comes from",
    "epochs": "those that the trial trained itself",
    "position": "how far it got, counting shared and skipped epochs too",
    "paused": "waiting at a rung, which is an epoch at which trials are compared",
    "pruned": "left at a rung when the search ended",
    "champion": "the delivered model: the winning recipe, trained on the first fresh seed if there were finals",
    "SSIM": "likeness to the well-exposed frame, up to 1",
    "PSNR": "the same in decibels, where higher is better",
    "CIEDE2000": "the difference in colour, where about 2 is just visible",
}
