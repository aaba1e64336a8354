"""The one training loop, and the machinery that makes it fast."""
