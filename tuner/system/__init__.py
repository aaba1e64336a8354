"""What any program needs: errors, atomic files, leases, signals and thread pipelines."""
