#!/usr/bin/env bash
usage="usage: slurm_test.sh PARTITION JOB_NAME [CONFIG] CHECKPOINT [ARGUMENTS...]"
exec bash "$(dirname "$0")/slurm_launch.sh" "$1" "$2" test "${3:?$usage}" "${@:4}"
