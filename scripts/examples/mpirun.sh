#!/bin/sh
# Four ranks under any MPI launcher. Arguments go to mpirun, as in Open MPI's
#
#   ./mpirun.sh -H node1:2,node2:2
#
# Other hosts may start with another PATH, so they are given full paths.
set -eu
rankshim=$(command -v rankshim) || { echo "mpirun.sh: rankshim is not on PATH" >&2; exit 127; }
python=$(command -v python3)
cd "$(dirname "$0")"

exec mpirun "$@" -n 4 "$rankshim" -- "$python" "$PWD/ddp.py"
