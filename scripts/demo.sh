#!/usr/bin/env bash
# Usage: scripts/demo.sh
# Installs what is missing and builds the tools. Then it compiles, runs and profiles a trained
# classifier of handwritten digits, and compares its outputs with PyTorch's. Results go to out/digits.

source "$(dirname "$0")/common.sh"
reject_arguments "$@"

show_and_run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

scripts/setup.sh
PATH=$PWD/build/bin:$PATH

show_and_run sn-compile examples/digits/digits.pt2 --arch sn30 --plot
show_and_run sn-run out/digits/digits.pef --inputs examples/digits/inputs.safetensors \
  --expect examples/digits/expected.safetensors --report out/digits/run.json
show_and_run sntilestat out/digits/run.json
