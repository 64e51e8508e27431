# Save as .github/workflows/image-update.yaml. Every Monday it opens or renews a pull request that
# pins the image which the canary's nodes run with healthy pods. The plan is the request's text.
#
# Set FLEETWRIGHT_RELEASES, HUB and CANARY below. The canary's classes float, as `al2023@latest` does.
# Set two secrets: FLEETWRIGHT_HUB_TOKEN, a viewer's token for the hub; and PULL_REQUEST_TOKEN, which
# may push and open pull requests. With the workflow's own token, no checks would run on the request.
name: image-update
on:
  schedule: [{cron: "0 6 * * 1"}]
  workflow_dispatch:

env:
  FLEETWRIGHT_RELEASES: https://github.com/OWNER/fleetwright/releases
  FLEETWRIGHT_VERSION: v0.2.0
  HUB: https://hub.example.com
  CANARY: dev-1

jobs:
  update:
    runs-on: ubuntu-latest
    concurrency: image-update
    permissions: {}
    steps:
      - uses: actions/checkout@v5
        with:
          token: ${{ secrets.PULL_REQUEST_TOKEN }}
      - name: Install Fleetwright
        working-directory: ${{ runner.temp }}
        run: |
          archive=fleetwright-$FLEETWRIGHT_VERSION-linux-$(uname -m).tar.gz
          curl -fsSL --remote-name-all "$FLEETWRIGHT_RELEASES/download/$FLEETWRIGHT_VERSION/$archive"{,.sha256}
          sha256sum -c "$archive.sha256"
          mkdir bin && tar -xzf "$archive" -C bin fleetwright
          echo "$PWD/bin" >> "$GITHUB_PATH"
      # This fails, and changes nothing, while the canary has not proved its image.
      - name: Update the pins
        run: fleetwright images update --from "$CANARY" --hub "$HUB" -o markdown > "$RUNNER_TEMP/plan.md"
        env:
          FLEETWRIGHT_HUB_TOKEN: ${{ secrets.FLEETWRIGHT_HUB_TOKEN }}
      - name: Open the pull request
        run: |
          if git diff --quiet; then exit; fi
          title="Pin the node image that $CANARY runs"
          git switch -c image-update
          git -c user.name=image-update -c user.email=image-update@users.noreply.github.com commit -am "$title"
          git push --force origin image-update
          if [ -n "$(gh pr list --head image-update --json number --jq '.[].number')" ]; then
            gh pr edit image-update --body-file "$RUNNER_TEMP/plan.md"
          else
            gh pr create --head image-update --title "$title" --body-file "$RUNNER_TEMP/plan.md"
          fi
        env:
          GH_TOKEN: ${{ secrets.PULL_REQUEST_TOKEN }}
