# shellcheck shell=bash
# Installing system packages, for the scripts that set a machine up.

install_packages() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing $*" >&2
    if command -v apt-get >/dev/null; then
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "$@" >/dev/null
    elif command -v dnf >/dev/null; then
        "${as_root[@]}" dnf install --assumeyes "$@"
    elif command -v pacman >/dev/null; then
        "${as_root[@]}" pacman --sync --needed --noconfirm "$@"
    else
        echo "Install $* with your package manager, then run this again." >&2
        return 1
    fi
}

# Takes PROGRAM:PACKAGE pairs, and installs the packages whose program is missing.
require() {
    local pair missing=()
    for pair; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}
