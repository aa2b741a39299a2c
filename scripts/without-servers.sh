#!/bin/sh
# For `make check`, cargo runs each Rust test program through this. Most leave the servers out when
# ACKLINE_TEST_URLS is empty. These are about one server, and fail without it.
case ${1##*/} in
postgres-* | redis-*) echo "Left to 'make test', as it needs a server." ;;
copy-* | formats-* | fuzz-* | transactions-*) exec "$@" --skip postgres --skip redis ;;
*) exec "$@" ;;
esac
