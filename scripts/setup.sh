#!/usr/bin/env bash
# Usage: scripts/setup.sh [--python]
# Installs the Debian 12 packages that are missing, and builds the tools into build/bin.
#   --python  also makes .venv, with the packages sambaflow and openrdu and what the tests need

source "$(dirname "$0")/common.sh"

packages=(
  ccache clang-22 cmake lld-22 ninja-build
  libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools
  libcli11-dev libdeflate-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libyaml-cpp-dev
  libprotozero-dev libutfcpp-dev nlohmann-json3-dev zlib1g-dev
  libncurses-dev libxlsxwriter-dev
)
test_packages=(
  clang-format-22 clang-tidy-22 dataset-fashion-mnist libopenblas-serial-dev python3-dev
  chromium libclang-rt-22-dev python3-venv shellcheck
  iproute2 libnss-wrapper munge openmpi-bin procps slurm-client slurmctld slurmd
)

# The tests start private ones, so the system's are neither started nor enabled.
daemons=(munge slurmctld slurmd)

is_debian_12() {
  grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release
}

list_packages() {
  dpkg-query --show | sort
}

install_packages() {
  if ! is_debian_12; then
    echo "This is not Debian 12, so nothing is installed. The build needs the equivalents of:" >&2
    printf '  %s\n' "$@" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  heading "Installing with apt-get: ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: there is no sudo; install those packages as root, then run this again" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  local before
  before=$(list_packages)
  # One unreachable third-party source fails the update, though Debian's own lists have arrived.
  "${as_root[@]}" apt-get update -qq || echo "warning: some package lists are out of date" >&2
  (
    # Debian's packages ask this file whether they may start a service, and 101 means no.
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy && ! -L $policy ]]; then
      trap '"${as_root[@]}" rm -f "$policy"' EXIT
      printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends "${missing[@]}"
  )
  for package in "${daemons[@]}"; do
    [[ " ${missing[*]} " != *" $package "* ]] || "${as_root[@]}" update-rc.d "$package" disable
  done
  # An upgraded system header keeps its package's old date, so Ninja would not see the change.
  if [[ -d build && $(comm -23 <(echo "$before") <(list_packages)) ]]; then
    find build -name '*.pch' -delete
  fi
}

# PyTorch takes several GB, so all clones share one environment, and it borrows the PyTorch of
# `python3` if there is one.
install_python_environment() {
  local environment=$OPENRDU_CACHE/venv requirements=scripts/requirements.txt
  local python=$environment/bin/python installed=$environment/installed-requirements.txt
  if ! "$python" -m pip --version &>/dev/null; then
    heading "Creating $environment"
    python3 -m venv --clear "$environment"
    local site
    site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    python3 -c 'import importlib.metadata as m; print(m.distribution("torch").locate_file(""))' \
      >"$site/existing-torch.pth" 2>/dev/null || rm "$site/existing-torch.pth"
  fi
  if ! cmp -s "$requirements" "$installed"; then
    heading "Installing $requirements into $environment"
    # Naming the version at hand keeps pip from replacing it to suit the newest torchvision.
    local torch
    torch=$("$python" -c 'import importlib.metadata as m; print("torch==" + m.version("torch"))' \
      2>/dev/null) || torch='torch~=2.16.0'
    "$python" -m pip install --quiet --disable-pip-version-check --no-compile \
      --requirement "$requirements" "$torch"
    cp "$requirements" "$installed"
  fi
  if [[ -L .venv || ! -e .venv ]]; then
    ln -sfn "$environment" .venv
  else
    echo "warning: .venv is your own, so the tests use it in place of $environment" >&2
  fi
  .venv/bin/python scripts/link_package.py
}

targets=(tools/all)
if [[ ${1-} == --python ]]; then
  reject_arguments "${@:2}"
  install_packages "${packages[@]}" "${test_packages[@]}"
  install_python_environment
  targets+=(python/all)
else
  reject_arguments "$@"
  install_packages "${packages[@]}"
fi

heading "Building the tools into build/bin"
cmake --preset default --log-level=WARNING >/dev/null
cmake --build --preset default --target "${targets[@]}"
