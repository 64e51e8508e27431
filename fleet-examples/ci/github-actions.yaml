# Save as .github/workflows/fleet.yaml. A pull request gets annotations and a plan, with no access
# to any cluster; a merge is delivered. Leave `deliver` out where a hub delivers.
#
# Set the variable FLEETWRIGHT_SOURCE to the Git URL that you install Fleetwright from, and the
# secret KUBECONFIG of the environment `clusters` to a kubeconfig.
name: fleet
on:
  pull_request:
  push:
    branches: [main]

env:
  FLEETWRIGHT_SOURCE: ${{ vars.FLEETWRIGHT_SOURCE }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: cargo install --locked --git "$FLEETWRIGHT_SOURCE" fleetwright
      - run: fleetwright validate -o github
      # Exit code 1 only says that there is a change.
      - run: fleetwright plan --base "origin/$GITHUB_BASE_REF" -o markdown > "$RUNNER_TEMP/plan.md" || test $? = 1
      - run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}

  deliver:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: clusters
    concurrency: deliver
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: cargo install --locked --git "$FLEETWRIGHT_SOURCE" fleetwright
      - run: printenv CONTENT > "$RUNNER_TEMP/kubeconfig"
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
      - run: fleetwright sync --repo . --rev "$GITHUB_SHA" --kubeconfig "$RUNNER_TEMP/kubeconfig" --max-replaced 200 --wait
