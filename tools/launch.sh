#!/usr/bin/env bash
# Usage: launch.sh PROCESSES COMMAND [ARGUMENTS...]
# For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail
python=${PYTHON:-python3}
port=${PORT:-${MASTER_PORT:-}}
if [[ -z $port && ${NNODES:-1} == 1 ]]; then  # any free one, so that jobs can share a machine
    port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
fi
exec "$python" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node_rank "${NODE_RANK:-0}" --nproc_per_node "$1" \
    --master_addr "${MASTER_ADDR:-127.0.0.1}" --master_port "${port:-29500}" \
    -m -- adaptpoint "${@:2}"
