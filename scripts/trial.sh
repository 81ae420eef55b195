# shellcheck shell=bash
# What the scripts share that try deploy/ against real nodes. Their first argument is the binary.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

binary=${1:-$root/target/release/tercet}
[[ -x $binary ]] || fail "there is no $binary; run \`make build\`"
binary=$(cd "$(dirname "$binary")" && pwd)/$(basename "$binary")
# shellcheck disable=SC2034 # Read by the scripts that source this file.
readonly binary deploy=$root/deploy

passed() {
  echo "ok: $*"
}

need() {
  local tool
  for tool; do
    has "$tool" || fail "$tool is missing; docs/development.md says where to get it"
  done
}

# Usage: wait_until WHAT COMMAND...
wait_until() {
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" &>"$scratch/last-try"; do
    ((SECONDS < deadline)) || fail "gave up waiting until $what: $(cat "$scratch/last-try")"
    sleep 0.5
  done
}

# Usage: refused PATTERN COMMAND... The command must fail, and say something that matches.
refused() {
  local output
  if output=$("${@:2}" 2>&1); then fail "not refused: $2 $3"; fi
  [[ $output =~ $1 ]] || fail "expected a refusal with \"$1\", got: $output"
}

# Usage: same WHAT EXPECTED ACTUAL
same() {
  [[ $2 == "$3" ]] || fail "$1: expected $2, got $3"
}

# Ends this shell's background jobs, and waits for them.
stop_jobs() {
  local job
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  wait
}

# The rest call what a script defines: `client` runs `tercet` against its cluster, and `proxy_log`
# prints what HAProxy has said.

is_healthy() {
  client status --json | jq --exit-status '.healthy or error(tojson)'
}

# Usage: proxy_passes_over SERVER. Until then, a new connection may be sent there and fail.
proxy_passes_over() {
  proxy_log | grep -E "clients/$1 (is|was) " | tail -n 1 | grep -v ' is UP'
}

# Usage: is_healed SERVER
is_healed() {
  ! proxy_passes_over "$1" && is_healthy
}

create_entities() {
  client hub create events --partitions 6 >/dev/null
  client queue create messages >/dev/null
}

# Usage: store LABEL. Returns once the hub and the queue have acknowledged 200 lines each.
store() {
  seq -f "$1-%g" 200 >"$scratch/lines"
  client produce events <"$scratch/lines"
  client send messages <"$scratch/lines"
  tee -a "$scratch/events" <"$scratch/lines" >>"$scratch/messages"
}

# Until stop_streams, but for ten minutes at most, keeps both a producer and a sender busy.
start_streams() {
  stream produce events &
  streams=($!)
  stream send messages &
  streams+=($!)
}

stream() {
  local round
  for ((round = 1; round <= 1200; round++)); do
    [[ -e $scratch/enough ]] && break
    printf "stream-$round-%d\n" {1..20}
    sleep 0.5
  done | tee "$scratch/$2-streamed" | client "$1" "$2"
}

# Each exits with 0 only if all its lines were acknowledged.
stop_streams() {
  touch "$scratch/enough"
  wait "${streams[0]}" || fail "the producer gave up"
  wait "${streams[1]}" || fail "the sender gave up"
}

# Usage: verify ZONE... Empties the queue.
verify() {
  local zone
  for zone; do
    client consume events --zone "$zone" | compare events
  done
  client receive messages --wait 5s | compare messages
  passed "all $(acknowledged events | wc -l) events are in zones $*, and all" \
    "$(acknowledged messages | wc -l) messages in the queue, each once"
}

acknowledged() {
  sort "$scratch/$1" "$scratch/$1-streamed"
}

compare() {
  sort | diff <(acknowledged "$1") - >"$scratch/differences" ||
    fail "$1 were lost (<) or are too many (>): $(head "$scratch/differences")"
}
