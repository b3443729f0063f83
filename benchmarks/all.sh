#!/usr/bin/env bash
# Every figure in docs/performance.md: `make bench`, on an otherwise idle machine.
# Runs all of them, and exits 1 if any missed a target.
set -u
missed=0
while read -r -a benchmark; do
  printf '\n== python -m benchmarks.%s\n' "${benchmark[*]}"
  python -m "benchmarks.${benchmark[0]}" "${benchmark[@]:1}" </dev/null || missed=1
done <<'END'
speed
pi_cycles
pi_cycles --model motionnet
startup
read --large
dataset_memory
training
simulator
sources
live.latency
live.soak
live.abuse
END
exit "$missed"
