#!/usr/bin/env bash
# The speed and memory figures in the docs: `make bench`, on an otherwise idle machine.
# Runs all of them, or those that start with the arguments. Ends with a list of what missed a target
# or failed, and then exits 1. Each one's output is kept in build/benchmarks/logs.
set -uo pipefail

logs=build/benchmarks/logs
live="--work build/benchmarks/live" # these share their trained models
benchmarks=(
  "speed"
  "pi_cycles"
  "pi_cycles --model motionnet"
  "pi_cycles.networks --only int8"
  "pi_cycles.live $live"
  "startup"
  "read --large"
  "dataset_memory"
  "compile_memory"
  "training"
  "simulator"
  "sources"
  "live.latency $live"
  "live.soak"
  "live.abuse"
  "live.history"
  "live.month"
  "teaching.speed"
  "teaching.simulated"
  "teaching.pi_load"
)
[[ ${CSI_EDGE_DATA:-} ]] && benchmarks+=("teaching.robots")

rm -rf "$logs" build/benchmarks/live
mkdir -p "$logs"
misses=()
for benchmark in "${benchmarks[@]}"; do
  chosen=$(($# == 0))
  for start in "$@"; do
    [[ $benchmark == "$start"* ]] && chosen=1
  done
  ((chosen)) || continue
  log=$logs/${benchmark//[ \/]/_}.txt
  read -r -a words <<<"$benchmark"
  printf '\n== python -m benchmarks.%s\n' "$benchmark"
  python -u -m "benchmarks.${words[0]}" "${words[@]:1}" </dev/null 2>&1 | tee "$log"
  status=$?
  # One that fails without naming a miss has its reason in its last line.
  lines=$(grep -w MISSED "$log") || { ((status)) && lines="exit $status: $(tail -n 1 "$log")"; }
  [[ $lines ]] && misses+=("$benchmark" "  ${lines//$'\n'/$'\n'  }")
done

if ((${#misses[@]})); then
  printf '\n== Missed or failed\n'
  printf '%s\n' "${misses[@]}"
  exit 1
fi
printf '\n== Nothing missed or failed\n'
