#!/usr/bin/env bash
# Usage: scripts/fuzz.sh [TARGET...]
# Fuzzes the readers of files, those in C++ under ASan and UBSan, each for $FUZZ_SECONDS (600 by
# default). The targets are the folders of test/fuzz/seeds and test/fuzz/python/seeds, and the
# default is all. The corpus, the logs and what is found stay in build-sanitizers/fuzz.
# It needs libclang-rt-22-dev and .venv, which scripts/setup.sh --python installs.

source "$(dirname "$0")/common.sh"

targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(basename -a test/fuzz/{,python/}seeds/*)
for target in "${targets[@]}"; do
  [[ $target && (-d test/fuzz/seeds/$target || -d test/fuzz/python/seeds/$target) ]] ||
    reject_arguments "${target:-''}"
done

heading "Building the fuzzer"
cmake --preset sanitizers --log-level=WARNING >/dev/null
cmake --build --preset sanitizers --target fuzz

work=build-sanitizers/fuzz
if [[ ! -d $work/corpus ]]; then
  heading "Making more seeds"
  .venv/bin/python -W ignore test/fuzz/make_seeds.py "$work/corpus"
fi

# Each input becomes a file.
[[ -w /dev/shm ]] && export TMPDIR=/dev/shm
TIMEFORMAT='%0R s, of which %0U s + %0S s on the processor'
status=0
for target in "${targets[@]}"; do
  heading "$target"
  mkdir -p "$work/corpus/$target"
  log=$work/$target.log
  if [[ -d test/fuzz/seeds/$target ]]; then
    fuzzer=(build-sanitizers/bin/fuzz --target="$target" -dict="test/fuzz/dictionaries/$target.dict")
    seeds=test/fuzz/seeds/$target
  else
    fuzzer=(.venv/bin/python test/fuzz/python/readers.py "$target")
    seeds=test/fuzz/python/seeds/$target
  fi
  if time "${fuzzer[@]}" -max_total_time="${FUZZ_SECONDS:-600}" -max_len=32768 -timeout=60 \
    -malloc_limit_mb=1024 -rss_limit_mb=3072 -artifact_prefix="$work/$target-" \
    "$work/corpus/$target" "$seeds" &>"$log"; then
    grep -w DONE "$log"
  else
    grep -E '^SUMMARY|Test unit written' "$log" || true
    echo "error: the whole report is in $log" >&2
    status=1
  fi
done
exit "$status"
