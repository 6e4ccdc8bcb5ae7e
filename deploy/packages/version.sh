#!/bin/sh
# Turns what `git describe` says into a version that dpkg and rpm both accept, and
# sort in the order of history:
#
#   1a2b3c4            0.0.0+57.1a2b3c4   (the 57th commit, before any tag)
#   v1.2.0-rc.1        1.2.0~rc.1
#   v1.2.0             1.2.0
#   v1.2.0-3-g1a2b3c4  1.2.0+3.g1a2b3c4
set -eu

case ${1#v} in
[0-9]*.[0-9]*) version=$(echo "${1#v}" | sed -E 's/-([0-9]+-g[0-9a-f]+(-dirty)?|dirty)$/+\1/; s/^([0-9.]+)-/\1~/') ;;
*) version=0.0.0+$(git rev-list --count HEAD).$1 ;;
esac
echo "$version" | sed 's/[^0-9A-Za-z+~]/./g'
