#!/bin/sh
# The steps of a release that come before and after `make dist`.
#
#   release.sh check TAG          fails unless the checkout is that tag, unchanged
#   release.sh draft TAG FOLDER   uploads the folder to a draft release of $HOMEPAGE, with GitHub's gh
set -eu
cd "$(dirname "$0")/.."

fail() {
	echo "release: $*" >&2
	exit 1
}

tag=${2:-}
# action.sh takes the same tags for releases.
echo "$tag" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?' ||
	fail "$tag is not a tag such as v1.2.0 or v1.2.0-rc.1"

case $1 in
check)
	[ "$(git rev-parse -q --verify "refs/tags/$tag^{commit}")" = "$(git rev-parse HEAD)" ] ||
		fail "$tag is not a tag of this commit"
	[ -z "$(git status --porcelain)" ] || fail "the checkout has changes"
	;;
draft)
	cd "$3"
	sha256sum --quiet --strict -c checksums.txt
	prerelease=false
	case $tag in *-*) prerelease=true ;; esac
	# shellcheck disable=SC2046 # The names have no spaces.
	gh release create "$tag" --repo "$HOMEPAGE" --draft --verify-tag --prerelease=$prerelease --title "$tag" \
		--notes "[What changed, and how to upgrade]($HOMEPAGE/blob/$tag/CHANGELOG.md)" \
		checksums.txt $(awk '{ print $2 }' checksums.txt) homebrew/* winget/*
	;;
*) fail "there is no step $1" ;;
esac
