#!/bin/sh
# Runs a test's program for go test, without the GOGC that is meant for the compiler.
#
# go may still hold a new program open for writing in another child, and then it cannot be started (status 126).
# go tries again by itself only when it starts the program directly.
unset GOGC
for pause in 0.1 0.5 2; do
	GORACE=atexit_sleep_ms=0 "$@"
	status=$?
	[ $status -eq 126 ] || break
	sleep $pause
done
exit "$status"
