# shellcheck shell=bash
# Builds for other systems. Source this after scripts/packages.sh.
#
# Each target gets a prefix with compilers, a toolchain file and the dependencies. Linux on ARM has
# clang, libstdc++ and Debian's oneTBB. The others have zig's clang and libc++, and build Debian's
# sources.

arm_tools=${conda_prefixes:?}/arm
arm_sysroot=$arm_tools/aarch64-conda-linux-gnu/sysroot
# A change to these scripts gets new prefixes.
cross_prefixes=${tool_directory:?}/cross/$(cat .ci/cross/* | sha256sum | cut -c 1-12)

# Runs apt-get with the system's sources as changed by a sed script, and lists of its own in the
# current folder. Usage: private_apt SED_SCRIPT ARGUMENT...
private_apt() {
    local list options=(-qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/sources"
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    if [[ ${APT_ARCHITECTURE-} ]]; then
        options+=(-o APT::Architecture="$APT_ARCHITECTURE" -o APT::Architectures="$APT_ARCHITECTURE")
    fi
    mkdir -p sources lists/partial
    for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        if [[ -f $list ]]; then sed -E "$1" "$list" >"sources/${list##*/}"; fi
    done
    # One unreachable source fails the update, yet the others may have all that is needed.
    apt-get "${options[@]}" update || true
    apt-get "${options[@]}" "${@:2}"
}

# Unpacks Debian's source packages in the current folder.
get_sources() { private_apt 's/^(Types: )?deb( |$)/\1deb-src\2/' source "$@"; }

# Usage: add_wrapper FILE PROGRAM ARGUMENTS
add_wrapper() {
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$2" "$3" >"$1"
    chmod +x "$1"
}

add_zig() {
    local prefix=$1 zig=$conda_prefixes/zig tool flags
    need_conda_prefix "$zig" 'zig=0.15'
    for tool in cc c++ ar ranlib rc dlltool; do
        # Unasked, zig adds debug information and a sanitizer.
        flags=
        if [[ $tool == c* ]]; then flags="-target ${prefix##*/} -g0 -fno-sanitize=undefined"; fi
        add_wrapper "$prefix/bin/$tool" "$zig/bin/zig" "$tool $flags"
    done
}

# No package has a g++ 16 for ARM. This takes the libraries and the linker of the newest one.
add_clang_for_arm() {
    local prefix=$1 triple=aarch64-conda-linux-gnu libraries package
    need_conda_prefix "$arm_tools" gxx_impl_linux-aarch64 'sysroot_linux-aarch64>=2.34'
    libraries=$(dirname "$("$arm_tools/bin/$triple-g++" -print-libgcc-file-name)")
    add_wrapper "$prefix/bin/c++" clang++-22 "--target=$triple --sysroot='$arm_sysroot' \
        --start-no-unused-arguments --gcc-install-dir='$libraries' -Wl,-rpath,'$libraries' \
        --ld-path='$arm_tools/bin/$triple-ld' --end-no-unused-arguments"
    ln -s "$arm_tools/bin/$triple-ar" "$prefix/bin/ar"
    ln -s "$arm_tools/bin/$triple-ranlib" "$prefix/bin/ranlib"
    cd "$prefix/work" || exit
    APT_ARCHITECTURE=arm64 private_apt '' download libtbb-dev libtbb12 libtbbmalloc2 libtbbbind-2-5
    for package in *.deb; do dpkg-deb --extract "$package" "$prefix"; done
}

# Header-only libraries suit any system, but the rest of /usr/include does not.
add_headers() {
    local prefix=$1
    mkdir -p "$prefix"/{include,lib/cmake,share/cmake}
    cp -r /usr/include/{asio,asio.hpp,doctest,nlohmann} "$prefix/include"
    cp -r /usr/lib/cmake/doctest "$prefix/lib/cmake"
    sed -i "s|\"/usr\"|\"$prefix\"|" "$prefix/lib/cmake/doctest/doctestTargets.cmake"
    cp -r /usr/share/cmake/nlohmann_json "$prefix/share/cmake"
}

# Debian's sources ask for policies that CMake 4 no longer has.
# Usage: add_cmake_project PREFIX SOURCE [OPTION...]
add_cmake_project() {
    cmake -G Ninja -S "$2" -B "$2/build" --toolchain "$1/toolchain.cmake" --install-prefix "$1" \
        -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
        -DCMAKE_INSTALL_MESSAGE=NEVER -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -Wno-deprecated \
        --log-level=ERROR "${@:3}"
    nice cmake --build "$2/build" --target install
}

add_tbb() {
    local prefix=$1 options=(-DBUILD_SHARED_LIBS=OFF)
    case $prefix in
        # A program and its DLLs must share one scheduler.
        *-windows-gnu) options=(-DBUILD_SHARED_LIBS=ON) ;;
        *-musl) options+=(-DCMAKE_CXX_FLAGS=-D__TBB_RESUMABLE_TASKS_USE_THREADS=1) ;;
    esac
    get_sources onetbb
    # A unity build is quicker, but these two files clash with the rest.
    echo 'set_source_files_properties(itt_notify.cpp parallel_pipeline.cpp
        PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)' >>"$(echo onetbb-*/src/tbb/CMakeLists.txt)"
    options+=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)
    add_cmake_project "$prefix" onetbb-*/ -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF \
        -DTBB_ENABLE_IPO=OFF -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON "${options[@]}"
}

add_redis_clients() {
    local prefix=$1
    get_sources hiredis uriparser
    add_cmake_project "$prefix" uriparser-*/ -DBUILD_SHARED_LIBS=OFF \
        -DURIPARSER_BUILD_{DOCS,TESTS,TOOLS,WCHAR_T}=OFF
    # The Makefile's own install insists on a shared library, which it links as for this machine.
    make -s -C hiredis-*/ static hiredis.pc PREFIX="$prefix" CC="$prefix/bin/cc" OPTIMIZATION=-O0 \
        WARNINGS=-Wno-incompatible-function-pointer-types \
        DEBUG_FLAGS= STLIB_MAKE_CMD="$prefix/bin/ar rcs libhiredis.a"
    install -D -m 644 -t "$prefix/include/hiredis" hiredis-*/*.h
    install -m 644 hiredis-*/libhiredis.a "$prefix/lib"
    install -m 644 hiredis-*/hiredis.pc "$prefix/lib/pkgconfig"
}

add_zig_and_sources() {
    local prefix=$1
    add_zig "$prefix"
    cd "$prefix/work" || exit
    add_tbb "$prefix"
    if [[ $prefix != *-windows-gnu ]]; then add_redis_clients "$prefix"; fi
}

# Fills $cross_prefixes/TARGET, unless that has been done. Usage: need_cross_prefix TARGET [FILLER]
need_cross_prefix() {
    local prefix=$cross_prefixes/$1
    if [[ -e $prefix/complete ]]; then return; fi
    echo "Preparing the dependencies for $1 in $prefix" >&2
    rm -rf "$prefix"
    mkdir -p "$prefix"/{bin,work}
    cp .ci/cross/toolchain.cmake "$prefix"
    add_headers "$prefix"
    ("${2:-add_zig_and_sources}" "$prefix")
    rm -rf "$prefix/work"
    touch "$prefix/complete"
}

# Runs a configure command for one of zig's targets. Usage: with_zig TARGET COMMAND...
with_zig() {
    need_cross_prefix "$1"
    "${@:2}" --toolchain "$cross_prefixes/$1/toolchain.cmake"
}

# Runs a configure command for Linux on ARM.
with_arm() {
    need_cross_prefix aarch64-linux-gnu add_clang_for_arm
    "$@" --toolchain "$cross_prefixes/aarch64-linux-gnu/toolchain.cmake"
}
