#!/usr/bin/env bash
usage="usage: dist_test.sh [CONFIG] CHECKPOINT PROCESSES [ARGUMENTS...]"
if [[ ${2:-} =~ ^[0-9]+$ ]]; then
    exec bash "$(dirname "$0")/launch.sh" "$2" test "$1" "${@:3}"
fi
exec bash "$(dirname "$0")/launch.sh" "${3:?$usage}" test "$1" "$2" "${@:4}"
