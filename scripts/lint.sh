#!/usr/bin/env bash
# Usage: scripts/lint.sh
# Runs every linter and the type checker. It needs the set-up and the build of scripts/test.sh.

source "$(dirname "$0")/common.sh"
reject_arguments "$@"

mapfile -t cpp_files < <(
  find bench cmake dialects examples include lib python runtime test tools -name '*.cpp' -o -name '*.h'
)

status=0
lint() {
  heading "$1"
  "${@:2}" || status=1
}

lint clang-format clang-format-22 --dry-run --Werror "${cpp_files[@]}"
lint shellcheck shellcheck --external-sources --source-path=scripts scripts/*.sh .ci/run \
  examples/slurm/*.sh examples/slurm/python/*
lint "ruff format" .venv/bin/python -m ruff format --check
lint "ruff check" .venv/bin/python -m ruff check
lint mypy .venv/bin/python -m mypy --cache-dir "$OPENRDU_CACHE/mypy"
lint clang-tidy .venv/bin/python scripts/tidy.py --cache "$OPENRDU_CACHE/clang-tidy"
exit "$status"
