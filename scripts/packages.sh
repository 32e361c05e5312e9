# shellcheck shell=bash disable=SC2034
# Source this file, then call `need_packages` with Debian's names for what a script uses.

library_packages=(g++ cmake ninja-build pkg-config libtbb-dev)
test_packages=(
    doctest-dev libasio-dev nlohmann-json3-dev libhiredis-dev liburiparser-dev libssl-dev
    redis-server make
)

# Tools that Debian lacks are installed once for each user, and shared by all checkouts.
tool_directory=${XDG_CACHE_HOME:-$HOME/.cache}/taskgate
conda_prefixes=$tool_directory/conda

has_program() { command -v "$1" >/dev/null; }

# The build systems look in the folders of Homebrew and of FreeBSD's ports, but compilers may not.
has_header() {
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
        ${CXX:-c++} -E -x c++ -I/opt/homebrew/include -I/usr/local/include - >/dev/null 2>&1
}

# Looks for the package's contents, so that a copy from any source counts.
has_package() {
    case $1 in
        g++) has_header version ;;
        make) if [[ $OSTYPE == freebsd* ]]; then has_program gmake; else has_program make; fi ;;
        ninja-build) has_program ninja ;;
        prometheus) has_program promtool ;;
        qemu-user) has_program qemu-aarch64 ;;
        llvm-22) has_program llvm-symbolizer-22 ;;  # without it no sanitizer suppression matches
        doctest-dev) has_header doctest/doctest.h ;;
        libasio-dev) has_header asio.hpp ;;
        libbenchmark-dev) has_header benchmark/benchmark.h ;;
        libcli11-dev) has_header CLI/CLI.hpp ;;
        libcurl4-openssl-dev) has_header curl/curl.h ;;
        libhiredis-dev) has_header hiredis/hiredis.h ;;
        libssl-dev) has_header openssl/evp.h ;;
        libtbb-dev) has_header oneapi/tbb/task_arena.h ;;
        liburiparser-dev) has_header uriparser/Uri.h ;;
        nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
        *-dev) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ;;
        *) has_program "$1" ;;
    esac
}

# Installs what is missing on Debian and Ubuntu. Elsewhere it names what is missing, and exits.
need_packages() {
    local package missing=() as_root=()
    for package; do
        has_package "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! has_program apt-get; then
        echo "Install these first (the names are Debian's): ${missing[*]}" >&2
        exit 1
    fi
    if ((EUID != 0)); then
        if ! has_program sudo; then
            echo "Run this as root first: apt-get install ${missing[*]}" >&2
            exit 1
        fi
        as_root=(sudo)
    fi
    echo "Installing missing packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
    for package in "${missing[@]}"; do
        if [[ $package == redis-server || $package == prometheus ]]; then
            echo "Your system may start $package as a service. Nothing here uses that one." >&2
        fi
    done
    # One unreachable source fails the update, yet the others may have all that is needed.
    ${as_root[@]+"${as_root[@]}"} apt-get update -qq >&2 || true
    ${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2 || exit
}

# Fills a directory with conda-forge's packages, unless it was filled with the same list.
need_conda_prefix() {
    local prefix=$1
    mkdir -p "${prefix%/*}"
    (
        flock 9  # concurrent CI stages may need the same prefix
        if grep -qsxF "${*:2}" "$prefix/requested"; then exit; fi
        if ! has_program micromamba; then
            echo "Install micromamba first: it fetches these from conda-forge: ${*:2}" >&2
            exit 1
        fi
        echo "Installing in $prefix with micromamba: ${*:2}" >&2
        rm -rf "$prefix"
        micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "${@:2}" >&2 &&
            echo "${*:2}" >"$prefix/requested"
    ) 9>"$prefix.lock" || exit
}
