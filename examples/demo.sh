#!/usr/bin/env bash
# The whole job on simulated data: `make demo`. Usage: demo.sh FOLDER
set -euo pipefail
folder=${1:?usage: demo.sh FOLDER}

step() {
  printf '\n$ %s\n' "$*"
  "$@"
}

echo "All data in this demo is simulated: a robot arm writes digits in a modelled room."
step csi-simulate "$folder/data" --task digits --per-class 30 --placements 1 --seed 0 --overwrite
step csi-train "$folder/data" -o "$folder/run" --overwrite
step csi-export "$folder/run" --quantize int8 -o "$folder/out" --overwrite
step csi-bench "$folder/out/model.csi" --data "$folder/data"
step python "$(dirname "$0")/shift.py" "$folder/out/model.csi" "$folder/data"
