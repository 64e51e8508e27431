#!/bin/sh
# Puts kube-apiserver, etcd and kubectl under target/lab/bin, from the first source that has them:
# KUBEBUILDER_ASSETS or PATH, then conda-forge, then the Kubernetes project's envtest release.
set -eu

KUBERNETES=1.34
ENVTEST=v1.34.1

lab=$(cd "$(dirname "$0")/../.." && pwd)/target/lab
bin=$lab/bin

say() { echo "install-tools: $*" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

# Sets $missing, and succeeds when it is empty.
is_installed() {
    missing=
    for program in kube-apiserver etcd kubectl; do
        [ -x "$bin/$program" ] || missing="$missing $program"
    done
    [ -z "$missing" ]
}

# Tests assert on what this release of Kubernetes answers, so another one does not count.
suitable() {
    case ${1##*/} in
    kube-apiserver) "$1" --version | grep -qF "v$KUBERNETES." ;;
    kubectl) "$1" version --client | grep -qF "Client Version: v$KUBERNETES." ;;
    etcd) ETCD_UNSUPPORTED_ARCH=arm64 "$1" --version | grep -qE 'etcd Version: 3\.([4-9]|[1-9][0-9])' ;;
    esac 2>/dev/null
}

# Links the missing programs that a folder has, and succeeds when none is missing any more.
take_from() {
    is_installed && return
    for program in $missing; do
        if [ -x "$1/$program" ] && suitable "$1/$program"; then
            ln -sf "$(cd "$1" && pwd)/$program" "$bin/$program"
        fi
    done
    is_installed
}

from_this_machine() {
    rest=${KUBEBUILDER_ASSETS:-}:$PATH:
    while [ -n "$rest" ]; do
        folder=${rest%%:*}
        rest=${rest#*:}
        if [ -n "$folder" ] && take_from "$folder"; then return; fi
    done
    return 1
}

from_conda_forge() {
    take_from "$lab/conda/bin" && return
    for manager in micromamba mamba conda; do
        have "$manager" || continue
        say "installing Kubernetes $KUBERNETES and etcd from conda-forge with $manager"
        rm -rf "$lab/conda"
        "$manager" create --yes --quiet --prefix "$lab/conda" --override-channels --channel conda-forge \
            "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES" etcd >&2 &&
            take_from "$lab/conda/bin" && return
    done
    return 1
}

sha512() {
    if have sha512sum; then sha512sum "$1"; else shasum -a 512 "$1"; fi | cut -d ' ' -f 1
}

from_envtest() {
    have curl || return 1
    case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) arch=$(uname -m) ;;
    esac
    name=envtest-$ENVTEST-$(uname -s | tr '[:upper:]' '[:lower:]')-$arch.tar.gz
    url=https://github.com/kubernetes-sigs/controller-tools/releases/download/envtest-$ENVTEST/$name
    archive=$lab/envtest/$name
    say "downloading $url"
    mkdir -p "$lab/envtest" || return 1
    for suffix in "" .sha512; do
        curl --fail --silent --show-error --location --connect-timeout 20 --max-time 900 \
            --output "$archive$suffix" "$url$suffix" || return 1
    done
    if [ "$(sha512 "$archive")" != "$(cut -d ' ' -f 1 "$archive.sha512")" ]; then
        say "$name does not match its published checksum"
        return 1
    fi
    tar -xzf "$archive" -C "$lab/envtest" && rm "$archive" &&
        take_from "$lab/envtest/controller-tools/envtest"
}

is_installed && exit
mkdir -p "$bin"
# Two test programs may start at once. The second finds the work done.
if have flock; then
    exec 9>"$lab/install.lock"
    flock 9
fi
from_this_machine || from_conda_forge || from_envtest || {
    say "missing:$missing"
    say "install micromamba (or mamba, or conda) and run this again; or put kube-apiserver and kubectl"
    say "$KUBERNETES and etcd 3.4 or later on PATH, or in a folder named by KUBEBUILDER_ASSETS"
    exit 1
}
