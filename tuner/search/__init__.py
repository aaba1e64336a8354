"""The search. It sees parameters, progress and scores, and knows nothing of images or networks."""
