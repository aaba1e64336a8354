"""A sweep's life: its folder, its journal, its driver and its champions."""
