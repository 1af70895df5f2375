#!/usr/bin/env bash
# Usage: slurm_launch.sh PARTITION JOB_NAME COMMAND [ARGUMENTS...]
# Reads GPUS (tasks in all), GPUS_PER_NODE, CPUS_PER_TASK, PORT and SRUN_ARGS.
set -euo pipefail
tasks=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((tasks < 8 ? tasks : 8))}
read -ra extra <<<"${SRUN_ARGS:-}"
# shellcheck disable=SC2016  # each task expands these itself
task='export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
exec "${PYTHON:-python3}" -m adaptpoint "$@"'
exec srun --partition "$1" --job-name "$2" --ntasks "$tasks" --ntasks-per-node "$per_node" \
    --gres "gpu:$per_node" --cpus-per-task "${CPUS_PER_TASK:-4}" --kill-on-bad-exit=1 \
    ${extra[@]+"${extra[@]}"} bash -c "$task" adaptpoint "${@:3}"
