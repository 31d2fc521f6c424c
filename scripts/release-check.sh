#!/usr/bin/env bash
# Usage: scripts/release-check.sh [PART...]
# The checks that need another build, a download or a quiet machine. The default is all parts:
#   models      pretrained checkpoints from Hugging Face, against PyTorch
#   speed       host time and memory, against PyTorch
#   sanitizers  the runtime's unit tests under ASan and UBSan (needs libclang-rt-22-dev)
#   install     the installed tools compile, run and profile the demo's model

source "$(dirname "$0")/common.sh"

check_models() {
  .venv/bin/python -m pytest -m slow
}

check_speed() {
  .venv/bin/python bench/host_speed.py
}

check_sanitizers() {
  cmake --preset runtime -B build-sanitizers --log-level=WARNING \
    -DCMAKE_CXX_FLAGS='-g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
  cmake --build build-sanitizers
  ctest --test-dir build-sanitizers --output-on-failure --no-tests=error
}

check_install() {
  local prefix=$PWD/build/installed
  rm -rf "$prefix"
  cmake --install build --prefix "$prefix"
  SN_BIN=$prefix/bin .venv/bin/python -m pytest test/python/test_tools.py
}

parts=("$@")
((${#parts[@]})) || parts=(models speed sanitizers install)
for part in "${parts[@]}"; do
  declare -F "check_$part" >/dev/null || reject_arguments "$part"
done

scripts/setup.sh --python
for part in "${parts[@]}"; do
  heading "$part"
  "check_$part"
done
heading "All passed"
