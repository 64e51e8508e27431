#!/bin/sh
# Puts a program that only some tests need under target/lab/bin. Most may be of any recent release.
set -eu

program=$1
lab=$(cd "$(dirname "$0")/../.." && pwd)/target/lab
home=$lab/programs/$program

say() { echo "install-program: $*" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

link() { [ -x "$1" ] && ln -sf "$1" "$lab/bin/$program"; }

# Fetches the system's package lists into the program's own folder. It needs no root, and installs nothing.
debian_lists() {
    have apt-get || return 1
    say "unpacking $program from the system's packages"
    mkdir -p "$home/lists/partial" && cd "$home" || return 1
    apt_options="-qq -o Dir::State::Lists=$home/lists -o Dir::Cache=$home/cache -o APT::Sandbox::User=$(id -un)"
    # shellcheck disable=SC2086
    apt-get $apt_options update >&2
}

unpack() {
    # shellcheck disable=SC2086
    apt-get $apt_options download "$1" 2>/dev/null && dpkg-deb -x "$1"_*.deb .
}

# Unpacks the first of these packages that has the program.
from_debian() {
    debian_lists || return 1
    for package; do
        unpack "$package" && link "$home/usr/bin/$program" && return
    done
    return 1
}

# Installing the package would start a service, so it is unpacked, with the two libraries that a system may lack.
pgbouncer_from_debian() {
    debian_lists || return 1
    # shellcheck disable=SC2086
    for package in pgbouncer $(apt-cache $apt_options -q=0 depends pgbouncer | grep -Eo 'lib(event|c-?ares)[^ >]*'); do
        unpack "$package" || return 1
    done
    libraries=$(find "$home" -name 'lib*.so.*' -exec dirname {} + | sort -u | paste -sd :)
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$libraries" "$home/usr/sbin/pgbouncer" >run
    chmod +x run && ./run --version >&2 && link "$home/run"
}

# Makes an environment of its own for the package, with whichever of conda's clients is there.
from_conda_forge() {
    for client in micromamba mamba conda; do
        have "$client" || continue
        say "installing $1 from conda-forge with $client"
        rm -rf "$home"
        "$client" create --yes --quiet --prefix "$home" --override-channels --channel conda-forge "$1" >&2 &&
            link "$home/bin/$program" && return
    done
    return 1
}

# A browser needs too many libraries to be unpacked, so this one is installed for the whole system.
with_apt() {
    have apt-get || return 1
    say "installing $* with apt-get"
    if [ "$(id -u)" = 0 ]; then as_root="env"; else as_root="sudo -n"; fi
    $as_root apt-get -qq update >&2 &&
        $as_root DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "$@" >&2 &&
        link "$(command -v "$program")"
}

# The package's own launcher works only in an activated environment.
typescript_from_conda_forge() {
    from_conda_forge typescript || return 1
    printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$home/bin/node" "$home/lib/node_modules/typescript/bin/tsc" >"$home/run"
    chmod +x "$home/run" && link "$home/run"
}

# It is one script for the browser, from its makers' package.
axe_from_npm() {
    have npm || from_conda_forge nodejs || have "$home/bin/npm" || return 1
    mkdir -p "$home" && cd "$home" || return 1
    PATH="$PATH:$home/bin" npm pack --silent axe-core@4.14.1 >&2 && tar -xzf axe-core-*.tgz &&
        chmod +x package/axe.min.js && link "$home/package/axe.min.js"
}

from_path() {
    case $program in
    # From 1.21 on, Go fetches the release that a go.mod asks for.
    go) go version 2>/dev/null | grep -Eq ' go1\.(2[1-9]|[3-9][0-9])' || return 1 ;;
    kube-*) "$program" --version 2>/dev/null | grep -q ' v1\.34\.' || return 1 ;;
    esac
    link "$(command -v "$program")"
}

install() {
    case $program in
    # conda-forge's `prometheus` leaves it out.
    promtool) from_debian promtool prometheus ;;
    helm) from_conda_forge kubernetes-helm ;;
    bwrap) from_conda_forge bubblewrap ;;
    go) from_conda_forge go-nocgo ;;
    # The package that brought the API server has these too, if that came from conda-forge.
    kube-controller-manager | kube-scheduler) link "$lab/conda/bin/$program" || from_conda_forge kubernetes-server=1.34 ;;
    tsc) typescript_from_conda_forge ;;
    axe-core) axe_from_npm ;;
    actionlint | biome | cargo-deny | kustomize | openssl | prometheus | shellcheck | socat) from_conda_forge "$program" ;;
    postgres) link "$(find /usr/lib/postgresql -name postgres 2>/dev/null | sort | tail -n 1)" || from_conda_forge postgresql ;;
    nginx) debian_lists && unpack nginx && link "$home/usr/sbin/nginx" ;;
    pgbouncer) pgbouncer_from_debian ;;
    gpg) from_conda_forge gnupg ;;
    chromedriver) with_apt chromium chromium-driver fonts-dejavu-core ;;
    *) return 1 ;;
    esac
}

mkdir -p "$lab/bin"
# Two test programs may start at once. The second finds the work done.
if have flock; then
    exec 9>"$lab/install-$program.lock"
    flock 9
fi
[ -x "$lab/bin/$program" ] || from_path || install || {
    say "cannot find or install $program: put it on PATH, and run the tests again"
    exit 1
}
