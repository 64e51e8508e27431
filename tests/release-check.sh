#!/usr/bin/env bash
# Checks the dependencies' licences and duplicates. Then installs the program as a user would, from
# its package and from a Git URL, and runs the end-to-end tests against each installed binary. They
# run it in scratch folders, outside the checkout.
# Arguments are passed to the `cargo test` that builds those tests.
set -euo pipefail
cd "$(dirname "$0")/.."

tests/lab/install-program.sh cargo-deny
target/lab/bin/cargo-deny --locked check --hide-inclusion-graph licenses bans sources

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
install=(cargo install --locked --target-dir target/release-check)

# Installing it is the verification.
cargo package --locked --no-verify --package fleetwright --target-dir "$scratch"
tar -xzf "$scratch"/package/fleetwright-*.crate -C "$scratch"
"${install[@]}" --root "$scratch/from-package" --path "$scratch"/fleetwright-*
"${install[@]}" --root "$scratch/from-git" --git "file://$PWD" --rev "$(git rev-parse HEAD)" fleetwright

for root in from-package from-git; do
  echo "Testing the binary installed $root"
  E2E_BINARY="$scratch/$root/bin/fleetwright" cargo test "$@" --test e2e -- --test-threads=4 --skip real_karpenter::
done
