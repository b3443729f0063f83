#!/usr/bin/env bash
# The C++ core under the sanitizers. The first build also stands SIMDe in for AVX-512, so that this
# path is tested on any x86 CPU.
set -euo pipefail

build() { # NAME SANITIZERS [CMAKE OPTION...]
  local folder=build/sanitize-$1 sanitizers=$2
  shift 2
  cmake -S . -B "$folder" -GNinja -DCSI_SANITIZE="$sanitizers" -DCMAKE_CXX_FLAGS=-O1 \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" -DPython_EXECUTABLE="$(command -v python)" \
    "$@" >/dev/null
  mkdir -p "$folder/site"
  # The installed package, of which `run` replaces the engine.
  cp -R "$(python -c 'import csi_edge; print(csi_edge.__path__[0])')" "$folder/site/"
}

run() { # NAME RUNTIME PYTEST ARGUMENT...
  local folder=build/sanitize-$1 runtime=$2
  shift 2
  cmake --build "$folder" --target _engine -- --quiet
  cp "$folder"/csrc/engine/_engine*.so "$folder/site/csi_edge/"
  # Python itself is not instrumented, so the runtimes are loaded before it.
  LD_PRELOAD="$(g++ -print-file-name="$runtime") $(g++ -print-file-name=libstdc++.so)" \
    PYTHONPATH="$folder/site" OPENBLAS_NUM_THREADS=1 \
    "$(command -v python)" -m pytest -q --noconftest --disable-plugin-autoload --capture=sys "$@"
}

emulation=()
if [[ $(uname -m) == x86_64 ]]; then
  emulation=(-DCSI_EMULATE_AVX512=ON)
fi
build address address,undefined "${emulation[@]}"
cmake --build build/sanitize-address --target fuzz_formats fuzz_streams -- --quiet
for part in formats streams; do
  "build/sanitize-address/csrc/$part/fuzz_$part" "${FUZZ_INPUTS:-20000}"
done
ASAN_OPTIONS=detect_leaks=0 CSI_EDGE_EXPECTED_ISA=${emulation:+avx512_vnni} \
  run address libasan.so tests/engine

build thread thread
TSAN_OPTIONS=halt_on_error=1 run thread libtsan.so tests/engine -k 'thread or motion or bad_window'
