# shellcheck shell=bash
# Runs Windows programs under Wine. Source this after .ci/cross/prefix.sh.

# Starts a Wine of its own, which ends with the calling shell. Usage: start_wine FOLDER DLL_FOLDER
start_wine() {
    export WINEPREFIX=$1 WINEPATH=$2 WINEDEBUG=-all
    # Wine names files in the locale's encoding.
    export LC_ALL=C.UTF-8
    # Else it would offer to download .NET and a browser, add to menus, and wait after a crash.
    export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
    mkdir -p "$WINEPREFIX"
    wineserver --persistent || true  # a run that was killed leaves its server
    trap 'wineserver --kill' EXIT
    wineboot >"$WINEPREFIX/log" 2>&1
}

# Runs a configure command for a DLL. Usage: with_shared_runtime PREFIX FOLDER COMMAND...
#
# A program and its DLLs need one C++ runtime, but zig links a copy into each. So this first makes
# zig's libc++ into a DLL, in FOLDER.
with_shared_runtime() {
    local compiler=$1/bin/c++ folder=$2
    local link=("$compiler" -shared "$folder/unexported.obj" -o "$folder/runtime.dll")
    "$compiler" -c .ci/wine/unexported.s -o "$folder/unexported.obj"
    # Only its link command says where zig keeps the archives.
    ZIG_VERBOSE_LINK=1 "${link[@]}" 2>&1 | grep -oE '[^ ]*c\+\+(abi)?\.lib' |
        xargs nm --extern-only --portability | awk '
        BEGIN { print "EXPORTS" }
        /^(_Z|__cxa_|__gxx_|__dynamic_cast)/ && $2 != "U" && !seen[$1]++ {
            print $1, ($2 ~ /[BDR]/ ? "DATA" : "")
        }' >"$folder/runtime.def"
    "${link[@]}" "$folder/runtime.def"
    # The linker's own import library would misname operator new, which is a weak symbol.
    "$1/bin/dlltool" -m i386:x86-64 -D runtime.dll -d "$folder/runtime.def" -l "$folder/runtime.a"
    local flags="-nostdlib++ -lunwind $folder/runtime.a"
    "${@:3}" -DBUILD_SHARED_LIBS=ON -DCMAKE_{EXE,MODULE}_LINKER_FLAGS="$flags" \
        -DCMAKE_SHARED_LINKER_FLAGS="$flags $folder/unexported.obj"
}
