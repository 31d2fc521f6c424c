# shellcheck shell=bash
# Sourced by every script: stops at the first failure and works from the root of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export OPENRDU_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/openrdu
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(env -u OMP_NUM_THREADS nproc)}

# With these a clone in another folder finds the objects of this one, precompiled headers or not.
export CCACHE_BASEDIR=$PWD
export CCACHE_NOHASHDIR=1
export CCACHE_PCH_EXTSUM=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# heading TEXT: marks the start of a step, with the time since the script began.
heading() {
  printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2
}

# usage STATUS: prints the comment that opens the calling script, and exits.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "scripts/$(basename "$0")" >&$(($1 == 0 ? 1 : 2))
  exit "$1"
}

# reject_arguments ARGUMENT...: for the arguments that a script has no use for.
reject_arguments() {
  case ${1-} in
    '') ;;
    -h | --help) usage 0 ;;
    *)
      echo "error: unknown argument '$1'" >&2
      usage 2
      ;;
  esac
}
