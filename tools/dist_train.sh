#!/usr/bin/env bash
usage="usage: dist_train.sh CONFIG PROCESSES [ARGUMENTS...]"
exec bash "$(dirname "$0")/launch.sh" "${2:?$usage}" train "$1" "${@:3}"
