#!/usr/bin/env bash
# Installs the program as a user would, from the path and from a Git URL, and runs the end-to-end
# tests against each installed binary. They run it in scratch folders, outside the checkout.
# Arguments are passed to the `cargo test` that builds those tests.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
install=(cargo install --locked --target-dir target/release-check)

"${install[@]}" --root "$scratch/from-path" --path .
"${install[@]}" --root "$scratch/from-git" --git "file://$PWD" --rev "$(git rev-parse HEAD)" fleetwright

for root in from-path from-git; do
  echo "Testing the binary installed $root"
  E2E_BINARY="$scratch/$root/bin/fleetwright" cargo test "$@" --test e2e -- --test-threads=4
done
