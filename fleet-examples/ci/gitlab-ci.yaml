# Save as .gitlab-ci.yml. A merge request gets its plan as an artifact, with no access to any
# cluster; a merge is delivered.
#
# Set FLEETWRIGHT_RELEASES below. Add the protected file variable KUBECONFIG with the environment
# scope `clusters`, so that only `deliver` can read it. A fleet with charts also needs `helm`.
#
# `deliver` stays through gates and soaks. At a closed window, an approval or a pool that is still
# draining, it stops with exit code 1: run it again later, and it carries on.
# It reads the branch itself, not a checkout. So when a revert or a fix is merged, it stops, and
# the job that waits behind it takes over.
# Where a rollout can outlast the job's `timeout`, which a runner may cap, remove `deliver` and
# run a hub.
variables:
  FLEETWRIGHT_RELEASES: https://github.com/OWNER/fleetwright/releases
  FLEETWRIGHT_VERSION: v0.2.0
  GIT_DEPTH: "0"

default:
  image: buildpack-deps:bookworm-curl
  before_script:
    - |
      (
        cd "$(mktemp -d)"
        archive=fleetwright-$FLEETWRIGHT_VERSION-linux-$(uname -m).tar.gz
        curl -fsSL --remote-name-all "$FLEETWRIGHT_RELEASES/download/$FLEETWRIGHT_VERSION/$archive"{,.sha256}
        sha256sum -c "$archive.sha256"
        tar -xzf "$archive" -C /usr/local/bin fleetwright
      )

review:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - fleetwright validate
    # Exit code 1 only says that there is a change.
    - fleetwright plan --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o markdown > plan.md || test $? = 1
    - cat plan.md
  artifacts:
    expose_as: Node plan
    paths: [plan.md]

deliver:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: clusters
  resource_group: deliver
  timeout: 3h
  variables:
    GIT_STRATEGY: none
    FLEETWRIGHT_REPO: $CI_PROJECT_URL.git
    FLEETWRIGHT_GIT_USERNAME: gitlab-ci-token
    FLEETWRIGHT_GIT_TOKEN: $CI_JOB_TOKEN
  script:
    - fleetwright sync --rev "$CI_DEFAULT_BRANCH" --max-replaced 200
    # Every cluster has the commit now, so this waits for the last wave's gates and for no window.
    - fleetwright sync --rev "$CI_DEFAULT_BRANCH" --max-replaced 200 --wait
