"""Using a trained model: load, enhance, evaluate, export."""
