# A tag such as v0.2.0 publishes the binaries, the image and the charts.
name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      # A registry takes only lower case.
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: deploy/package.sh check "$GITHUB_REF_NAME"
      - id: names
        run: echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_OUTPUT"

  test:
    needs: version
    uses: ./.github/workflows/ci.yaml

  build:
    needs: [version, test]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions: {contents: read, packages: write}
    env:
      IMAGE: ${{ needs.version.outputs.registry }}/fleetwright
      AGENT_CHART: oci://${{ needs.version.outputs.registry }}/charts/fleetwright-agent
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the image, and take the binary from it
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}-$ARCH
          docker build -f deploy/Dockerfile -t "$tag" --build-arg "FLEETWRIGHT_AGENT_CHART=$AGENT_CHART --version ${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$tag" --version
          docker cp "$(docker create "$tag"):/usr/local/bin/fleetwright" "$RUNNER_TEMP/fleetwright"
          "$RUNNER_TEMP/fleetwright" validate --fleet fleet-examples/small
          deploy/package.sh binary "$RUNNER_TEMP/fleetwright" dist
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        with: {name: "binary-${{ matrix.arch }}", path: dist, if-no-files-found: error}

  publish:
    needs: [version, build]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.version.outputs.registry }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Publish the image for both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          image=$REGISTRY/fleetwright:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Publish the charts
        run: |
          deploy/package.sh chart "$REGISTRY/fleetwright" dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for chart in dist/fleetwright-*.tgz; do helm push "$chart" "oci://$REGISTRY/charts"; done
      - name: Publish the binaries, with this version's part of the changelog
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { wanted = ($0 == heading); next } wanted' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file "$RUNNER_TEMP/notes.md"
