#!/bin/sh
# Puts OpenSSH's programs under target/lab/ssh, from this machine if it has them, else conda-forge.
set -eu

lab=$(cd "$(dirname "$0")/../.." && pwd)/target/lab
bin=$lab/ssh
conda=$lab/openssh
programs="sshd ssh-keygen ssh-agent ssh-add"

say() { echo "install-sshd: $*" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

is_root() { [ "$(id -u)" = 0 ]; }

# Started by root, sshd needs an account named sshd. Where there is none, nss_wrapper shows it one.
needs_account() { is_root && ! id sshd >/dev/null 2>&1; }

is_installed() {
    for program in $programs; do [ -x "$bin/$program" ] || return 1; done
    ! needs_account || [ -e "$bin/libnss_wrapper.so" ]
}

from_this_machine() {
    for program in $programs; do
        found=$(PATH=$PATH:/usr/sbin:/usr/local/sbin && command -v "$program") || return 1
        ln -sf "$found" "$bin/$program"
    done
    is_installed
}

from_conda_forge() {
    packages=openssh
    if needs_account; then packages="openssh nss_wrapper"; fi
    for manager in micromamba mamba conda; do
        have "$manager" || continue
        say "installing $packages from conda-forge with $manager"
        rm -rf "$conda"
        # shellcheck disable=SC2086
        "$manager" create --yes --quiet --prefix "$conda" --override-channels --channel conda-forge \
            $packages >&2 || continue
        for program in $programs; do ln -sf "$conda/bin/$program" "$bin/$program"; done
        ln -sf "$conda/lib/libnss_wrapper.so" "$bin/libnss_wrapper.so"
        is_installed && return
    done
    return 1
}

# Started by root, sshd also needs an empty folder at a path that is compiled in. It says which.
make_empty_folder() {
    [ -e "$bin/probe" ] || "$bin/ssh-keygen" -q -t ed25519 -N '' -f "$bin/probe"
    if needs_account; then
        echo 'sshd:x:65534:65534::/:/bin/false' >"$bin/passwd"
        set -- LD_PRELOAD="$bin/libnss_wrapper.so" NSS_WRAPPER_PASSWD="$bin/passwd" NSS_WRAPPER_GROUP=/etc/group
    fi
    folder=$(env "$@" "$bin/sshd" -t -f /dev/null -h "$bin/probe" 2>&1 | tr -d '\r' |
        sed -n 's/^Missing privilege separation directory: //p')
    [ -n "$folder" ] || return 0
    say "making $folder, which sshd needs when root starts it"
    mkdir -p "$folder" && chmod 755 "$folder"
}

mkdir -p "$bin"
# Two test programs may start at once. The second finds the work done.
if have flock; then
    exec 9>"$lab/install-sshd.lock"
    flock 9
fi
is_installed || from_this_machine || from_conda_forge || {
    say "the Git tests need OpenSSH: install openssh-server and openssh-client,"
    say "or install micromamba (or mamba, or conda) and run this again"
    exit 1
}
if is_root; then make_empty_folder; fi
