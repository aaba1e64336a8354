"""The networks, their losses and the image scores."""
