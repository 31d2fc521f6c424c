#!/usr/bin/env bash
# Usage: scripts/release-check.sh [PART...]
# The checks that need another build, a download or a quiet machine. The default is all parts:
#   models      pretrained checkpoints from Hugging Face, against PyTorch
#   operators   PyTorch's own operator samples, and architectures from transformers and torchvision
#   speed       host time and memory, against PyTorch
#   scaling     host time and memory, as the operators, the batch and the steps grow tenfold
#   validation  predicted times, against published measurements and the cycle-stepped model; 10,000
#               random graphs on random meshes, against the reference interpreter
#   sanitizers  the unit and lit tests under ASan and UBSan, and the runtime's under TSan
#   fuzz        ten minutes of fuzzing for each reader of files
#   install     the installed tools compile, run and profile the demo's model
#   wheel       a wheel, and an install from the git URL, work in new environments
#   torch       the wheel works with the oldest supported PyTorch, as well as the newest

source "$(dirname "$0")/common.sh"

# check COMMAND...: one that fails, perhaps on a limit, should not hide what the others have to say.
failed=()
check() {
  heading "$*"
  "$@" || failed+=("$*")
}

bench() {
  check .venv/bin/python "bench/$1" "${@:2}"
}

check_models() {
  check .venv/bin/python -m pytest -m slow
}

check_operators() {
  bench operator_conformance.py
  bench operator_conformance.py --double --samples 2
  bench operator_conformance.py --torch-compile --samples 2
  bench architectures.py
  bench causal_architectures.py
  bench onnx_nodes.py --jobs "$CMAKE_BUILD_PARALLEL_LEVEL"
}

check_speed() {
  cmake --build --preset default --target processor_peaks
  bench host_speed.py
  bench entry_points.py
  bench roofline.py
  bench training_speed.py
  bench ui_speed.py
  bench language_model.py
  bench language_model_costs.py
  bench expert_speed.py
  bench number_formats.py
  bench precision.py
  bench match_rules.py
  bench design_search.py
  bench data_prep.py
  local job
  for job in call generate lora; do
    bench torch_compile.py $job
  done
}

check_scaling() {
  bench scaling.py
}

check_validation() {
  check .venv/bin/python -m validation
  bench mapper_error.py
  cmake --build --preset default --target RandomProgramTest
  SN_SEEDS=2000:10000 check build/unit/RandomProgramTest --gtest_brief=1 \
    --gtest_filter='Seeds/RandomProgram.*'
  SN_SEEDS=2000:400 check build/unit/RandomProgramTest --gtest_filter='SteppedTiming.*'
}

check_sanitizers() {
  local preset
  for preset in sanitizers thread-sanitizer; do
    cmake --preset $preset --log-level=WARNING >/dev/null
    cmake --build --preset $preset
    check ctest --test-dir build-$preset --output-on-failure --no-tests=error \
      --parallel "$CMAKE_BUILD_PARALLEL_LEVEL"
  done
}

check_fuzz() {
  check scripts/fuzz.sh
}

check_install() {
  local prefix=$PWD/build/installed
  rm -rf "$prefix"
  cmake --install build --prefix "$prefix"
  SN_BIN=$prefix/bin check .venv/bin/python -m pytest test/python/test_tools.py
}

# in_new_environment PIP_ARGUMENT...: the packages' tests, away from the checkout's own code.
in_new_environment() {
  local folder
  folder=$(mktemp -d)
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --no-compile h5py pytest safetensors "$@"
  SN_BIN=$folder/bin check "$folder/bin/python" -m pytest test/python/test_{openrdu,sambaflow}.py
  "$folder/bin/pip" install --quiet --no-compile 'openrdu[apps]'
  SN_BIN=$folder/bin check "$folder/bin/python" -m pytest test/python/test_apps.py
  rm -rf "$folder"
}

# A build folder at the top of the source has the relative paths that ccache knows already.
cached_build=(--config-settings={build-dir=build-wheel,cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache})

build_wheel() {
  [[ -v wheel ]] && return
  rm -rf build/dist
  .venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir build/dist "${cached_build[@]}" .
  wheel=$(echo build/dist/*.whl)
}

check_wheel() {
  build_wheel
  in_new_environment "$wheel"
  CCACHE_BASEDIR=${TMPDIR:-/tmp} in_new_environment "git+file://$PWD" "${cached_build[@]}"
}

check_torch() {
  build_wheel
  in_new_environment "$wheel" "torch==$(grep -oP 'torch>=\K[0-9.]+' pyproject.toml).*"
}

parts=("$@")
((${#parts[@]})) || parts=(models operators speed validation scaling sanitizers fuzz install wheel torch)
for part in "${parts[@]}"; do
  declare -F "check_$part" >/dev/null || reject_arguments "$part"
done

scripts/setup.sh --python
for part in "${parts[@]}"; do
  heading "$part"
  "check_$part"
done
if ((${#failed[@]})); then
  heading Failed
  printf '  %s\n' "${failed[@]}" >&2
  exit 1
fi
heading "All passed"
