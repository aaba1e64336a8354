"""Job scripts, and what runs inside a SLURM job."""
