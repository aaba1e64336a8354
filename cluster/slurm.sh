#!/usr/bin/env bash
# A worked example, for a login node: the lmspec-fast space on two nodes of four GPUs.
# Usage: cluster/slurm.sh DATA OUT [MORE OPTIONS OF tuner launch slurm]
# Both folders must be on a file system that the compute nodes share. Add --dry-run to see the job script.
set -euo pipefail
data=$1 out=$2
shift 2

tuner launch slurm --nodes 2 --gpus-per-node 4 --time 12h --mem 64G \
  --setup 'export TUNER_CACHE="${TMPDIR:-/tmp}/endo-tuner-$USER"' \
  "$@" \
  -- sweep lmspec-fast --data "$data" --out "$out" --budget 200h
