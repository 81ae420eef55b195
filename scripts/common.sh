# shellcheck shell=bash
# What the scripts share. They keep to Bash 3.2, which macOS ships.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the checkout, so that every clone shares it and `cargo clean` spares it.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tercet
# shellcheck disable=SC2034 # Read by the scripts that source this file.
readonly root cache

say() {
  echo "tercet: $*" >&2
}

fail() {
  say "$@"
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

# Sets `scratch` to a new folder under $1 that goes when the script ends.
make_scratch() {
  mkdir -p "$1"
  scratch=$(mktemp -d "$1/scratch.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
}

# Usage: install_once FOLDER FUNCTION, which fills that folder of the cache.
install_once() {
  [[ ! -f $1/complete ]] || return 0
  # Stories start at the same time, so one installs and the others wait. The lock lasts until the
  # descriptor is closed. macOS has no `flock` command.
  mkdir -p "$cache"
  exec 9>"$1.lock"
  python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
  if [[ ! -f $1/complete ]]; then
    "$2"
    touch "$1/complete"
  fi
  exec 9>&-
}
