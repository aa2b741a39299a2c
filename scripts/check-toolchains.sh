#!/bin/sh
# Names every toolchain that is missing or too old, before a build fails in some obscure way.
# With the argument `sqlite`, it leaves out what `make demo` does not need.

problems=""

# need NAME COMMAND MINIMUM WHERE
need() {
    if ! command -v "$2" >/dev/null 2>&1; then
        problem "$1 is missing: there is no '$2' on PATH. $4"
        return
    fi
    [ "$3" = any ] && return
    found=$("$2" --version 2>/dev/null | grep -Eo '[0-9]+(\.[0-9]+)*' | head -n 1)
    lowest=$(printf '%s\n' "$3" "$found" | sort -t . -k 1,1n -k 2,2n | head -n 1)
    [ "$lowest" = "$3" ] || problem "$1 $3 or later is needed, but '$2' is ${found:-broken}. $4"
}

problem() {
    problems="$problems$1
"
}

finish() {
    printf '%s' "$problems" >&2
    [ -z "$problems" ]
    exit
}

need Rust cargo 1.95 "Get it from https://rustup.rs"
need "A C compiler" "${CC:-cc}" any "On Debian or Ubuntu: apt-get install build-essential"
need make make any "On Debian or Ubuntu: apt-get install build-essential"
need Python python3 3.10 "Get it from https://www.python.org"
need Node.js node 20 "Get it from https://nodejs.org"
need npm npm any "It comes with Node.js."
need "The JDK" javac 17 "Get it from https://adoptium.net"
[ "$1" = sqlite ] && finish

# Building librdkafka takes these two, and the headers below.
need "A C++ compiler" "${CXX:-c++}" any "On Debian or Ubuntu: apt-get install build-essential"
need pkg-config pkg-config any "On Debian or Ubuntu: apt-get install pkg-config"
need Perl perl any "A release build needs it for OpenSSL. On Debian or Ubuntu: apt-get install perl"
need Maven mvn any "Get it from https://maven.apache.org"

if command -v python3 >/dev/null 2>&1 && ! python3 -c 'import ensurepip' 2>/dev/null; then
    problem "Python cannot make virtual environments. On Debian or Ubuntu: apt-get install python3-venv"
fi

if [ -z "$OPENSSL_DIR" ] && command -v pkg-config >/dev/null 2>&1 && ! pkg-config --exists openssl; then
    problem "OpenSSL's headers are missing. On Debian or Ubuntu: apt-get install libssl-dev"
fi

finish
