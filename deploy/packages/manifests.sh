#!/bin/sh
# Writes a Homebrew formula and a winget manifest for the archives that FOLDER/checksums.txt lists. The Makefile
# describes HOMEPAGE, RELEASE_URL and LICENSE, which come from the environment.
#
#   manifests.sh FOLDER VERSION
set -eu
cd "$1"
version=$2
summary='SSH to AWS instances through Session Manager'

# find_archive OS ARCH SUFFIX sets name, url and sum, or fails if that archive was not built.
find_archive() {
	name=ssm-proxy_${version}_$1_$2
	url=${RELEASE_URL%/}/$name.$3
	sum=$(awk -v file="$name.$3" '$2 == file { print $1 }' checksums.txt)
	[ -n "$sum" ]
}

# formula_system OS BLOCK
formula_system() {
	grep -q "_$1_.*\.tar\.gz\$" checksums.txt || return 0
	printf '\n  %s do\n' "$2"
	for cpu in arm64:on_arm amd64:on_intel; do
		find_archive "$1" "${cpu%:*}" tar.gz || continue
		printf '    %s do\n      url "%s"\n      sha256 "%s"\n    end\n' "${cpu#*:}" "$url" "$sum"
	done
	echo '  end'
}

formula() {
	cat <<EOF
class SsmProxy < Formula
  desc "$summary"
  homepage "$HOMEPAGE"
  version "$version"
EOF
	[ -z "$LICENSE" ] || echo "  license \"$LICENSE\""
	formula_system darwin on_macos
	formula_system linux on_linux
	cat <<'EOF'

  def install
    bin.install Dir["bin/*"]
    man1.install Dir["share/man/man1/*"]
    bash_completion.install Dir["share/bash-completion/completions/*"]
    zsh_completion.install Dir["share/zsh/site-functions/*"]
    fish_completion.install Dir["share/fish/vendor_completions.d/*"]
    doc.install "THIRD-PARTY-NOTICES.txt", "docs", "examples", "deploy"
  end

  test do
    assert_match "ssm-proxy version", shell_output("#{bin}/ssm-proxy --version")
  end
end
EOF
}

# winget TYPE SUFFIX writes one of the manifest's three files, with stdin as its middle.
winget() {
	{
		printf "PackageIdentifier: '%s'\nPackageVersion: '%s'\n" "$id" "$version"
		cat
		printf 'ManifestType: %s\nManifestVersion: 1.10.0\n' "$1"
	} >"winget/$id$2.yaml"
}

installers() {
	printf 'InstallerType: zip\nNestedInstallerType: portable\nInstallers:\n'
	for cpu in amd64:x64 arm64:arm64; do
		find_archive windows "${cpu%:*}" zip || continue
		cat <<EOF
  - Architecture: ${cpu#*:}
    InstallerUrl: '$url'
    InstallerSha256: '$(echo "$sum" | tr a-f A-F)'
    NestedInstallerFiles:
      - RelativeFilePath: '$name\\bin\\ssm-proxy.exe'
        PortableCommandAlias: ssm-proxy
EOF
	done
}

if grep -q '\.tar\.gz$' checksums.txt; then
	mkdir homebrew
	formula >homebrew/ssm-proxy.rb
fi
if grep -q '\.zip$' checksums.txt; then
	# winget demands a publisher and a licence. The publisher is whoever owns the repository.
	publisher=$(basename "$(dirname "$HOMEPAGE")")
	id=$publisher.ssm-proxy
	mkdir winget
	echo 'DefaultLocale: en-US' | winget version ''
	installers | winget installer .installer
	winget defaultLocale .locale.en-US <<EOF
PackageLocale: en-US
Publisher: '$publisher'
PackageName: ssm-proxy
PackageUrl: '$HOMEPAGE'
License: '${LICENSE:-Not specified}'
ShortDescription: $summary
EOF
fi
