# Shell functions that the set-up scripts share. Source this file; it runs nothing.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    if ! command -v apt-get >/dev/null; then
        echo "error: install your system's equivalent of these Debian packages: $*" >&2
        exit 1
    fi
    echo "Installing $*" >&2
    as_root apt-get -qq update >&2
    # needrestart would otherwise restart the machine's services after a library changes.
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq \
        -o DPkg::Lock::Timeout=300 --no-install-recommends --no-remove install "$@" >&2
}

# Prints the address that apt here takes Debian's packages from, if there is one.
debian_mirror() {
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | head -n 1
}

is_recent_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# Prints a Python of 3.11 or later that can make environments and compile extensions.
python_for_building() {
    if [ -n "${PYTHON:-}" ] && ! is_recent_python "$PYTHON"; then
        echo "error: \$PYTHON is $PYTHON, which is not Python 3.11 or later." >&2
        exit 1
    fi
    command -v "${PYTHON:-python3}" >/dev/null || apt_install python3
    for python in ${PYTHON:-} python3 python3.13 python3.12 python3.11 none; do
        ! is_recent_python "$python" || break
    done
    if [ "$python" = none ]; then
        python=python3.11
        apt_install "$python"
    fi
    if ! "$python" -c 'import ensurepip, sysconfig
open(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
        name=$("$python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
        apt_install "$name-venv" "$name-dev"
    fi
    echo "$python"
}

need_libmilter() {
    echo '#include <libmilter/mfapi.h>' | gcc -E - >/dev/null 2>&1 ||
        apt_install gcc libc6-dev libmilter-dev
}

# pip_install ENVIRONMENT ARGUMENT...
pip_install() {
    environment=$1
    shift
    # pymilter does not compile as C23, which is the default from GCC 15.
    CFLAGS="${CFLAGS:--O2} -std=gnu17" "$environment/bin/python" -m pip install --quiet \
        --disable-pip-version-check "$@" >&2
}

# install_manual FOLDER: all in one folder, with the README as its index.
install_manual() {
    install -D -m 644 -t "$1" README.md CHANGELOG.md docs/*.md
    install -D -m 644 -t "$1/images" docs/images/*
    sed -i 's|](docs/|](|g; s|](\.\./CHANGELOG|](CHANGELOG|g' "$1"/*.md
}
