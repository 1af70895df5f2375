#!/usr/bin/env bash
# Usage: slurm_launch.sh PARTITION JOB_NAME COMMAND [ARGUMENTS...]
# Reads GPUS (tasks in all), GPUS_PER_NODE, CPUS_PER_TASK, PORT or MASTER_PORT, and SRUN_ARGS.
set -euo pipefail
tasks=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((tasks < 8 ? tasks : 8))}
read -ra extra <<<"${SRUN_ARGS:-}"
[[ -z ${PORT:-} ]] || export MASTER_PORT=$PORT
# Through a shell, so that each machine finds its own interpreter.
# shellcheck disable=SC2016
task='exec "${PYTHON:-python3}" -m adaptpoint "$1" --launcher slurm "${@:2}"'
exec srun --partition "$1" --job-name "$2" --ntasks "$tasks" --ntasks-per-node "$per_node" \
    --gres "gpu:$per_node" --cpus-per-task "${CPUS_PER_TASK:-4}" --kill-on-bad-exit=1 \
    ${extra[@]+"${extra[@]}"} bash -c "$task" adaptpoint "${@:3}"
