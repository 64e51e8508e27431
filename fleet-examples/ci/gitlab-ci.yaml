# Save as .gitlab-ci.yml. A merge request gets its plan as an artifact, with no access to any
# cluster; a merge is delivered. Leave `deliver` out where a hub delivers.
#
# Set the variable FLEETWRIGHT_SOURCE to the Git URL that you install Fleetwright from, and the
# protected file variable KUBECONFIG to a kubeconfig.
variables:
  GIT_DEPTH: "0"

default:
  image: rust:1.95
  before_script:
    - cargo install --locked --git "$FLEETWRIGHT_SOURCE" fleetwright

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
  resource_group: deliver
  script:
    - fleetwright sync --repo . --rev "$CI_COMMIT_SHA" --max-replaced 200 --wait
