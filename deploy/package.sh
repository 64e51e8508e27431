#!/usr/bin/env bash
# Makes the files of a release in the folder OUT.
#
#   deploy/package.sh check TAG               the tag is the version of the crate, the charts and the examples
#   deploy/package.sh binary PROGRAM OUT      an archive of the program, named after this machine's architecture
#   deploy/package.sh chart IMAGE OUT         the hub's chart and the agent's, with IMAGE as their default image
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "package: $*" >&2
  exit 1
}

expect_line() {
  grep -qxF -- "$2" "$root/$1" || fail "$1 lacks the line '$2'"
}

case "${1:-} $#" in
"check 2")
  [ "$2" = "v$version" ] || fail "the tag is $2, but Cargo.toml has version $version"
  for chart in chart agent-chart; do
    expect_line "deploy/$chart/Chart.yaml" "version: $version"
    expect_line "deploy/$chart/Chart.yaml" "appVersion: $version"
  done
  # Helm reads no file outside a chart.
  diff -r "$root/deploy/rbac" "$root/deploy/agent-chart/roles" >&2 || fail "deploy/agent-chart/roles must be a copy of deploy/rbac"
  expect_line fleet-examples/ci/github-actions.yaml "  FLEETWRIGHT_VERSION: v$version"
  expect_line fleet-examples/ci/github-image-update.yaml "  FLEETWRIGHT_VERSION: v$version"
  expect_line fleet-examples/ci/gitlab-ci.yaml "  FLEETWRIGHT_VERSION: v$version"
  expect_line CHANGELOG.md "## $version"
  ;;
"binary 3")
  mkdir -p "$3"
  cp "$2" "$scratch/fleetwright"
  cp "$root/LICENSE" "$scratch"
  archive=fleetwright-v$version-linux-$(uname -m).tar.gz
  tar -czf "$3/$archive" -C "$scratch" fleetwright LICENSE
  (cd "$3" && sha256sum "$archive" >"$archive.sha256")
  ;;
"chart 3")
  for chart in chart agent-chart; do
    cp -R "$root/deploy/$chart" "$scratch"
    sed -i "s|^  repository: \"\"|  repository: $2|" "$scratch/$chart/values.yaml"
    helm package "$scratch/$chart" --destination "$3"
  done
  ;;
*) fail "usage: package.sh check TAG | binary PROGRAM OUT | chart IMAGE OUT" ;;
esac
