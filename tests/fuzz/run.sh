#!/bin/sh
# usage: run.sh TARGET CORPUS [OPTION...]
# Fuzzes from the target's seeds alone, in the folder CORPUS, which it empties first.
set -eu
target=$1 corpus=$2
shift 2
rm -rf "$corpus"
mkdir -p "$corpus"
"$target" --seeds "$corpus"
exec "$target" -seed=1 -reload=0 -timeout=120 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$corpus-" "$@" "$corpus"
