#!/bin/sh
# Builds archives, packages, checksums and manifests for `make dist`. It needs GNU's tar and
# coreutils, and writes only to FOLDER and .tools/. The Makefile describes HOMEPAGE,
# RELEASE_URL, LICENSE, LICENSE_FILES and SBOM, which come from the environment.
#
#   dist.sh FOLDER GIT-DESCRIPTION LDFLAGS OS/ARCH...
set -eu
umask 022
cd "$(dirname "$0")/.."

fail() {
	echo "dist: $*" >&2
	exit 1
}

[ $# -gt 3 ] || fail "PLATFORMS is empty"
[ -n "$2" ] || fail "the version comes from git, so build from a clone"
dist=$1 version=$(deploy/packages/version.sh "$2") ldflags=$3
shift 3
# GitHub renames a release's file that has a ~, which checksums.txt would then not list.
label=$(echo "$version" | tr '~' -)
# These go into Ruby and YAML as they are.
for url in "$HOMEPAGE" "$RELEASE_URL"; do
	case $url in
	*[!0-9A-Za-z:/._~%+@-]*) fail "$url has a character that HOMEPAGE and RELEASE_URL may not have" ;;
	https://?*) ;;
	*) fail "HOMEPAGE and RELEASE_URL must start with https://" ;;
	esac
done
case $LICENSE in
*[!0-9A-Za-z.+-]*) fail "LICENSE must be one SPDX identifier" ;;
esac
case $SBOM in
yes) scripts/install-tools.sh syft ;;
no) ;;
*) fail "SBOM must be yes or no" ;;
esac
for platform; do
	case $platform in
	linux/amd64 | linux/arm64) scripts/install-tools.sh nfpm ;;
	windows/amd64 | windows/arm64) scripts/install-tools.sh zip ;;
	darwin/amd64 | darwin/arm64) ;;
	*) fail "unknown platform $platform: use linux, darwin or windows, with /amd64 or /arm64" ;;
	esac
done
PATH=$PWD/.tools/bin:$PATH

# The commit's date stands for the build's, so that a rebuild gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH TZ=UTC LC_ALL=C

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
out=$work/out
mkdir "$out"

# ship FOLDER PATH... copies only what git tracks, lest a key left among the
# examples be released.
ship() {
	into=$1
	shift
	mkdir -p "$into"
	git ls-files -z "$@" | xargs -0 cp --parents -t "$into"
}

# add PROGRAM puts it in $stage, with its man pages and completions.
add() {
	GOOS=$os GOARCH=$arch go build -ldflags "$ldflags" -o "$stage/bin/" "./cmd/$1"
	[ -d "$work/$1" ] || go run -tags manual -ldflags "$ldflags" "./cmd/$1" "$work/$1"
	cp -R "$work/$1/." "$stage/share"
}

notices() { GOOS=$os GOARCH=$arch scripts/notices.sh "$@"; }

# sbom NAME PROGRAM...
sbom() {
	[ "$SBOM" = yes ] || return 0
	subject=$1
	shift
	scripts/sbom.sh "$subject" "$label" "$@" >"$out/${subject}_${label}_${os}_$arch.spdx.json"
}

# add_licence RECIPE PACKAGE extends the recipe, whose last key is its contents.
add_licence() {
	for file in $LICENSE_FILES; do
		echo "  - {src: ${file##*/}, dst: /usr/share/doc/$2/${file##*/}}"
	done >>"$1"
	[ -z "$LICENSE" ] || echo "license: $LICENSE" >>"$1"
}

# package makes a deb and an rpm of $stage, and a small pair for instances.
package() (
	cp -R deploy/packages "$stage/"
	cd "$stage"
	gzip -9n share/man/man1/*
	cp -p "$work/ssm-bondd" "$work/ssm-bondd.notices" .
	add_licence packages/nfpm.yaml ssm-proxy
	add_licence packages/bondd/nfpm.yaml ssm-bondd
	for recipe in packages/nfpm.yaml packages/bondd/nfpm.yaml; do
		for format in deb rpm; do
			ARCH=$arch VERSION=$version nfpm package -f $recipe -p $format -t "$out" >/dev/null
		done
	done
	for file in "$out"/*~*; do
		[ ! -e "$file" ] || mv "$file" "$out/$(echo "${file##*/}" | tr '~' -)"
	done
)

for platform; do
	echo "dist: building $platform" >&2
	os=${platform%/*} arch=${platform#*/}
	name=ssm-proxy_${label}_${os}_$arch
	stage=$work/$name
	ship "$stage" README.md docs examples deploy/iam
	for file in $LICENSE_FILES; do
		cp "$file" "$stage/"
	done
	add ssm-proxy
	if [ "$os" = linux ]; then
		ship "$stage" deploy/systemd
		add ssm-gatewayd
		GOOS=$os GOARCH=$arch go build -ldflags "$ldflags" -o "$work/ssm-bondd" ./cmd/ssm-bondd
		notices ./cmd/ssm-bondd >"$work/ssm-bondd.notices"
		sbom ssm-bondd "$work/ssm-bondd"
		touch -d "@$SOURCE_DATE_EPOCH" "$work/ssm-bondd" "$work/ssm-bondd.notices"
		notices ./cmd/ssm-proxy ./cmd/ssm-gatewayd >"$stage/THIRD-PARTY-NOTICES.txt"
	else
		notices ./cmd/ssm-proxy >"$stage/THIRD-PARTY-NOTICES.txt"
	fi
	sbom ssm-proxy "$stage"/bin/*
	chmod -R u=rwX,go=rX "$stage"
	find "$stage" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	if [ "$os" = windows ]; then
		(cd "$work" && find "$name" | sort | zip -qX "$out/$name.zip" -@)
	else
		tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"
	fi
	[ "$os" != linux ] || package
	rm -rf "$stage"
done
(cd "$out" && sha256sum ssm-* >checksums.txt)
deploy/packages/manifests.sh "$out" "$label"

# An earlier build's files go, since the new checksums do not cover them.
mkdir -p "$dist"
for suffix in tar.gz zip deb rpm spdx.json; do
	rm -f "$dist"/ssm-proxy[-_][0-9]*."$suffix" "$dist"/ssm-bondd[-_][0-9]*."$suffix"
done
rm -f "$dist"/homebrew/ssm-proxy.rb "$dist"/winget/*.ssm-proxy*.yaml
cp -R "$out"/* "$dist/"
