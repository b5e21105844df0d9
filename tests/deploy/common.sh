# What the checks of deploy/ share. They run in the project's root, with a scratch folder and a
# loopback address of their own, and end all that they start.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

readonly tools=$PWD/.cache/deploy-tools
export PATH=$tools/bin:$PWD/.toolchain/bin:$PATH

scratch=$(mktemp -d)
readonly scratch host=127.77.$((RANDOM % 256)).$((RANDOM % 254 + 1))
export no_proxy=$host,${no_proxy:-} NO_PROXY=$host,${NO_PROXY:-}
started=()

clean_up() {
  if ((${#started[@]})); then
    kill -KILL "${started[@]}" || true
    wait "${started[@]}" || true
  fi 2>/dev/null
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "$0: $*" >&2
  exit 1
}

install_tools() {
  local lock=tests/deploy/tools-lock.txt installer
  cmp --silent "$lock" "$tools/lock.txt" && return
  # Where none is on PATH, ./dev setup has downloaded one.
  installer=$(type -P micromamba || type -P mamba || type -P conda || ls .cache/micromamba-*/micromamba)
  rm -rf "$tools"
  "$installer" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
    --file "$lock" >&2
  cp "$lock" "$tools/lock.txt"
}

# Runs a command in the background, with its output in NAME.log.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  started+=("$!")
}

# Repeats a command until it succeeds, for at most five minutes and while all that was started runs.
await() {
  local deadline=$((SECONDS + 300)) pid
  until "$@" >"$scratch/await.log" 2>&1; do
    for pid in "${started[@]}"; do kill -0 "$pid" 2>/dev/null || deadline=0; done
    if ((SECONDS >= deadline)); then
      tail -n 20 "$scratch"/*.log >&2
      fail "gave up on: $*"
    fi
    sleep 0.5
  done
}
