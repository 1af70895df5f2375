#!/usr/bin/env bash
usage="usage: slurm_train.sh PARTITION JOB_NAME CONFIG [ARGUMENTS...]"
exec bash "$(dirname "$0")/slurm_launch.sh" "$1" "$2" train "${3:?$usage}" "${@:4}"
