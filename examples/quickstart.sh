#!/usr/bin/env bash
# Builds both programs, then publishes a policy and has a device install, check and repair it.
# It needs no root: everything happens in a temporary folder, on loopback.
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
# Unoptimised, which is minutes quicker, and shares its libraries with the tests.
cargo build --locked --manifest-path "$repository/Cargo.toml" --workspace --bin policyseal --bin policyseal-agent
PATH=$(cd "${CARGO_TARGET_DIR:-$repository/target}/debug" && pwd):$PATH

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill "$server"; wait "$server"; }; rm -rf "$work"' EXIT
cd "$work"
export POLICYSEAL_HOME=$work/profile no_proxy=127.0.0.1 NO_PROXY=127.0.0.1
unset POLICYSEAL_CREDENTIALS POLICYSEAL_DATABASE POLICYSEAL_PROFILE

say() { printf '\n# %s\n' "$1"; }
run() { printf '\n$ %s\n' "$1"; eval "$1" </dev/null; }

port=8443
while (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do port=$((port + 1)); done
case $(uname) in
    Darwin) managed='DEVICE/Library/Application\ Support/ClaudeCode' ;;
    *) managed=DEVICE/etc/claude-code ;;
esac

mkdir policy DEVICE
cat >policy/managed-settings.json <<'JSON'
{
  "permissions": {
    "deny": ["Bash(curl *)", "Read(//**/.env)"],
    "disableBypassPermissionsMode": "disable"
  }
}
JSON
echo 'Never paste customer data into a prompt.' >policy/CLAUDE.md

say 'Start an organisation and its server.'
run "policyseal init --data DATA --url https://127.0.0.1:$port"
run 'policyseal serve --data DATA 2>server.log &'
server=$!

say 'Check, sign and publish the folder policy/.'
run 'policyseal publish policy/ -m "Block curl"'

say 'Enrol a device. The folder DEVICE stands for its file system.'
run 'policyseal token create > token'
run 'policyseal-agent --root DEVICE enroll --token-file token'
run 'policyseal-agent --root DEVICE verify'
run 'policyseal devices'

say 'Tamper with the policy. verify catches it, and sync repairs it.'
run "echo '{}' > $managed/managed-settings.json"
if run 'policyseal-agent --root DEVICE verify'; then
    echo 'verify missed the change' >&2
    exit 1
fi
run 'policyseal-agent --root DEVICE sync'
run 'policyseal-agent --root DEVICE verify'
