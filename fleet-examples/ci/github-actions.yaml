# Save as .github/workflows/fleet.yaml. A pull request gets annotations and a plan, with no access
# to any cluster; a merge is delivered.
#
# Set FLEETWRIGHT_RELEASES below, and the secret KUBECONFIG of the environment `clusters`.
#
# `deliver` stays through gates and soaks. At a closed window, an approval or a pool that is still
# draining, it stops with exit code 1: run it again later, and it carries on.
# It reads the branch itself, not a checkout. So when a revert or a fix is merged, it stops, and
# the job that waits behind it takes over.
# Where a rollout can outlast the job's six hours, remove `deliver` and run a hub.
name: fleet
on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

env:
  FLEETWRIGHT_RELEASES: https://github.com/OWNER/fleetwright/releases
  FLEETWRIGHT_VERSION: v0.2.0

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - &install
        name: Install Fleetwright
        working-directory: ${{ runner.temp }}
        run: |
          archive=fleetwright-$FLEETWRIGHT_VERSION-linux-$(uname -m).tar.gz
          curl -fsSL --remote-name-all "$FLEETWRIGHT_RELEASES/download/$FLEETWRIGHT_VERSION/$archive"{,.sha256}
          sha256sum -c "$archive.sha256"
          mkdir bin && tar -xzf "$archive" -C bin fleetwright
          echo "$PWD/bin" >> "$GITHUB_PATH"
      - run: fleetwright validate -o github
      # Exit code 1 only says that there is a change. To count nodes and workloads too, add
      # `--hub URL`, with a viewer's token in FLEETWRIGHT_HUB_TOKEN.
      - run: fleetwright plan --base "origin/$GITHUB_BASE_REF" -o markdown > "$RUNNER_TEMP/plan.md" || test $? = 1
      - run: cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
      # A fork's token cannot comment, so its plan is only in the job's summary.
      - if: github.event.pull_request.head.repo.full_name == github.repository
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}

  deliver:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 360
    environment: clusters
    concurrency: deliver
    permissions: {contents: read}
    env:
      FLEETWRIGHT_REPO: ${{ github.server_url }}/${{ github.repository }}
      FLEETWRIGHT_GIT_TOKEN: ${{ github.token }}
    steps:
      - *install
      - run: printenv CONTENT > "$RUNNER_TEMP/kubeconfig"
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
      - run: fleetwright sync --rev main --kubeconfig "$RUNNER_TEMP/kubeconfig" --max-replaced 200
      # Every cluster has the commit now, so this waits for the last wave's gates and for no window.
      - run: fleetwright sync --rev main --kubeconfig "$RUNNER_TEMP/kubeconfig" --max-replaced 200 --wait
