#!/usr/bin/env bash
# The whole job on simulated data: `make demo`. Usage: demo.sh FOLDER
set -euo pipefail
folder=${1:?usage: demo.sh FOLDER}

step() {
  printf '\n$ %s\n' "$*"
  "$@"
}

echo "All data in this demo is simulated: a robot arm moves in a modelled room."
printf '\nFirst way: teach its cycles with no labels, then follow a shift that has faults.\n'
step csi-simulate "$folder/monday" --task motions --shift 1200 --seed 1 --overwrite
step csi-teach "$folder/monday/shift.pcap" -o "$folder/cell.csi" --overwrite
step csi-simulate "$folder/tuesday" --task motions --shift 200 --seed 2 --faults 0.2 --overwrite
step csi-predict "$folder/cell.csi" "$folder/tuesday/shift.pcap" --timeline

printf '\nSecond way: train on labelled takes of digits, export, and run live.\n'
step csi-simulate "$folder/data" --task digits --per-class 30 --placements 1 --seed 0 --overwrite
step csi-train "$folder/data" -o "$folder/run" --overwrite
step csi-export "$folder/run" --quantize int8 -o "$folder/out" --overwrite
step csi-bench "$folder/out/model.csi" --data "$folder/data"
step python "$(dirname "$0")/shift.py" "$folder/out/model.csi" "$folder/data"
