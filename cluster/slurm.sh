#!/usr/bin/env bash
# Run one vog command on a Ray cluster that lasts as long as the allocation. With vog's environment active:
#
#   sbatch cluster/slurm.sh train vognet-ddp --data DATA --out RUN --workers 8 train.batch=512
#
#SBATCH --job-name=vog
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

# The token is new for each allocation, and reaches the nodes only through the environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address="${nodes[0]}:6379"

start_node() { # Slurm ends these steps with the allocation
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

wait_for_nodes() {
  for _ in {1..60}; do
    timeout 30 python -c "
import sys, ray
ray.init('$address')
sys.exit(len(ray.nodes()) < $1)" 2>/dev/null && return
    sleep 2
  done
  echo "Ray did not start on $1 nodes." >&2
  return 1
}

start_node "${nodes[0]}" --head --port=6379 --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_node "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

# In place of this shell, so that the SIGTERM before the time limit reaches vog, which saves first.
RAY_ADDRESS="$address" exec vog "$@"
