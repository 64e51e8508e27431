#!/bin/sh
# Builds the Karpenter controller that karpenter/go.mod pins, and puts it and its CRDs under
# target/lab/karpenter. It builds again only when the pins change.
set -eu

PROVIDER=github.com/aws/karpenter-provider-aws

here=$(cd "$(dirname "$0")" && pwd)
lab=$(cd "$here/../.." && pwd)/target/lab
home=$lab/karpenter

mkdir -p "$lab"
# Two test programs may start at once. The second finds the work done.
exec 9>"$lab/install-karpenter.lock"
flock 9

# Before the long build, so that a machine that cannot run the controller says so at once.
for program in bwrap socat kube-scheduler kube-controller-manager; do
    "$here/install-program.sh" "$program"
done
"$lab/bin/bwrap" --unshare-net --ro-bind / / true || {
    echo "install-karpenter: the controller needs unprivileged user namespaces: see docs/contributing/testing.md" >&2
    exit 1
}

cd "$here/karpenter"
cmp -s go.mod "$home/go.mod" && exit

"$here/install-program.sh" go
go=$lab/bin/go
export GOTOOLCHAIN=auto GOWORK=off CGO_ENABLED=0

echo "install-karpenter: building the controller, which takes five to ten minutes the first time" >&2
rm -rf "$home"
mkdir -p "$home/crds"
"$go" build -buildvcs=false -trimpath -ldflags='-s -w' -gcflags=all=-dwarf=false \
    -o "$home/controller" "$PROVIDER/cmd/controller"
install -m 644 "$("$go" list -m -f '{{.Dir}}' "$PROVIDER")"/pkg/apis/crds/*.yaml "$home/crds"
cp go.mod "$home/go.mod"
