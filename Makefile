VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/ssm-proxy/ssm-proxy/internal/version.release=$(VERSION)
# Building, vetting and linting alike, so that they share compiled packages.
RELEASE := CGO_ENABLED=0 GOFLAGS="$(shell go env GOFLAGS 2>/dev/null) -trimpath"
PREFIX ?= $(HOME)/.local

DEMO_TOOLS := go ssh sftp ssh-keygen sshd sftp-server
TEST_TOOLS := $(DEMO_TOOLS) scp ssh-agent ssh-add libnss_wrapper.so git git-receive-pack git-upload-pack \
	rsync dash zsh fish nu tinyproxy aws session-manager-plugin \
	node-oidc-provider dbclient dropbearconvert plink puttygen python-paramiko ansible-playbook-debian \
	ansible ansible-playbook ansible-inventory ansible-python pwsh curl redis-server redis-cli redis-benchmark packer \
	haproxy asciinema tofu kustomize systemd-analyze nfpm sshd-recent ssh-recent dropbear dropbearkey setfacl getfacl \
	gotestsum logrotate bsdtar terraform-provider-aws moto_server wine psql postgres initdb kubectl chromium \
	zip syft

.PHONY: certificates web build install tools demo demo-console test-build test test-openssh test-quick fuzz lint \
	lint-web lint-workflows vulncheck bench test-aws dist release release-draft pictures reference

# The gateway embeds the web console's libraries, which come from npm. WEB=no builds without them.
WEB := yes
# It runs on this machine, whichever the build is for.
WEB_ASSETS = $(RELEASE) GOOS=$$(go env GOHOSTOS) GOARCH=$$(go env GOHOSTARCH) go run ./scripts/webassets -web='$(WEB)'
web: certificates
	@$(WEB_ASSETS)

BUILD = $(RELEASE) go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
build: web
	$(BUILD)

# A minimal Debian trusts no authority, so Go could download no module there.
certificates:
ifeq ($(wildcard /etc/debian_version /etc/ssl/certs/*)$(SSL_CERT_FILE)$(SSL_CERT_DIR),/etc/debian_version)
	@scripts/install-tools.sh --optional ca-certificates
export SSL_CERT_DIR := $(CURDIR)/.tools/lib/ca-certificates
endif

install: build
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/ssm-proxy bin/ssm-gatewayd '$(DESTDIR)$(PREFIX)/bin/'

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
# The Homebrew formula and the winget manifest name these. The archives are to be found under RELEASE_URL.
HOMEPAGE ?= https://$(shell sed -n 's/^module //p' go.mod)
RELEASE_URL ?= $(HOMEPAGE)/releases/download/$(VERSION)
# The SPDX identifier of the project's licence. While it is empty, nothing names one, and winget says "Not specified".
LICENSE :=
# These go into every archive and package.
LICENSE_FILES := $(wildcard LICENSE* LICENCE* COPYING* NOTICE*)
# SBOM=yes adds bills of materials, with conda-forge's syft. They bear the time, so no two builds give the same bytes.
SBOM := no
dist: web
	$(RELEASE) HOMEPAGE='$(HOMEPAGE)' RELEASE_URL='$(RELEASE_URL)' SBOM='$(SBOM)' \
		LICENSE='$(LICENSE)' LICENSE_FILES='$(LICENSE_FILES)' \
		scripts/dist.sh '$(DIST)' '$(VERSION)' '$(LDFLAGS)' $(PLATFORMS)

# This builds all that a release has, from a clean checkout of its tag. It uploads nothing.
release:
	scripts/release.sh check '$(VERSION)'
	$(MAKE) dist SBOM=yes

# This uploads it to GitHub, as a draft.
release-draft:
	HOMEPAGE='$(HOMEPAGE)' scripts/release.sh draft '$(VERSION)' '$(DIST)'

tools: web
	@scripts/install-tools.sh --optional $(TEST_TOOLS)

demo: certificates
	@scripts/install-tools.sh $(DEMO_TOOLS)
	@$(WEB_ASSETS)
	$(BUILD)
	@$(RELEASE) go run ./test/sandbox/cmd/sandbox -instances 3 -rtt 30ms -- test/demo/demo.sh

demo-console: certificates
	@scripts/install-tools.sh $(DEMO_TOOLS)
	@$(WEB_ASSETS)
	$(BUILD)
	@$(RELEASE) go run ./test/sandbox/cmd/sandbox -fleet -- test/demo/console.sh

# The race detector needs a C compiler.
RACE = $(if $(or $(CI),$(filter 1,$(shell go env CGO_ENABLED))),-race)
# Without it, the release's settings spare compiling everything a second time.
TEST_ENV = $(if $(RACE),,$(RELEASE))
# The tests are offline, so the modules that only they import are fetched here.
test-build: tools
	go mod download
	$(TEST_ENV) go build $(RACE) ./...

test: test-build
	scripts/test.sh scripts/test-packages.sh $(RACE)

test-openssh: tools
	scripts/test-openssh.sh

# This must also work with macOS's make 3.81, and with MinGW's make in Git Bash.
test-quick: certificates
	packages=$$(sh scripts/quick-packages.sh) && $(RELEASE) go test -short -vet=off -p 4 -timeout 3m $$packages

FUZZ ?= .
FUZZTIME ?= 30s
fuzz:
	@$(RELEASE) scripts/fuzz.sh '$(FUZZ)' '$(FUZZTIME)'

# The packages that have code for Windows alone. What only other systems use would count there as unused.
WINDOWS_PACKAGES = $(sort $(dir $(wildcard ./internal/*/*windows.go ./internal/*/*/*windows.go ./test/windows/*/*.go)))
# The packages whose code differs on macOS. None may need an AWS client, which takes minutes to compile again.
FILES_ON = GOOS=$(1) go list -f '{{.ImportPath}} {{.GoFiles}}' ./cmd/... ./internal/... ./proxy ./sshkeys ./wsstream
DARWIN_PACKAGES = $(sort $(shell ($(call FILES_ON,linux); $(call FILES_ON,darwin)) | sort | uniq -u | \
	sed 's, .*,,; s,^github.com/ssm-proxy/ssm-proxy,.,'))
DARWIN = GOOS=darwin GOARCH=arm64
# The linter finds a cached result by the files' contents, and then reads its nolint comments at the path where
# it first saw them. So a checkout, even one that was copied or moved, must not use the results of another.
LINT_CACHE = $(CURDIR)/.tools/lint-cache$(CURDIR)
LINT = $(RELEASE) GOLANGCI_LINT_CACHE="$(LINT_CACHE)" PATH="$(CURDIR)/.tools/bin:$$PATH" golangci-lint run
lint: lint-web lint-workflows
	@scripts/install-tools.sh golangci-lint
	$(RELEASE) go vet -tags aws ./...
	$(LINT)
	GOOS=windows $(LINT) --tests=false --disable unused $(WINDOWS_PACKAGES)
	! $(DARWIN) go list -deps $(DARWIN_PACKAGES) | grep aws-sdk-go-v2/service/
	$(DARWIN) $(LINT) --tests=false --enable govet $(DARWIN_PACKAGES)

WEB_SCRIPTS = $(wildcard internal/gateway/web/static/*.js)
lint-web: certificates
	@scripts/install-tools.sh biome tsc
	@$(WEB_ASSETS) -types
	.tools/bin/biome lint --config-path scripts/web/lint.json --error-on-warnings scripts/web/globals.d.ts $(WEB_SCRIPTS)
	.tools/bin/tsc -p scripts/web

lint-workflows:
	@scripts/install-tools.sh actionlint shellcheck
	.tools/bin/actionlint -shellcheck .tools/bin/shellcheck .github/workflows/*.yml
	.tools/bin/shellcheck scripts/action.sh scripts/release.sh

# This asks vuln.go.dev for its database. Windows has modules of its own.
vulncheck: certificates
	@scripts/install-tools.sh govulncheck
	$(RELEASE) .tools/bin/govulncheck ./cmd/... ./proxy ./sshkeys ./wsstream
	$(RELEASE) GOOS=windows .tools/bin/govulncheck ./cmd/ssm-proxy

BENCH ?= .
bench: tools
	@scripts/install-tools.sh --optional ansible-playbook-aws
	$(RELEASE) go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 120m ./test/bench

# CONTRIBUTING.md says how the recording is made. The console's pictures are of its demo.
pictures: web
	@scripts/install-tools.sh $(DEMO_TOOLS) libnss_wrapper.so chromium
	SSM_PROXY_TEST_PICTURES='$(CURDIR)/docs/pictures' $(RELEASE) go test -count=1 -run '^TestTheConsoleDemo' ./test/demo
	go run ./scripts/pictures <docs/pictures/demo.txt >docs/pictures/demo.svg

reference:
	$(RELEASE) go test ./cmd/ssm-proxy ./cmd/ssm-gatewayd -run TestReference -update

# The only tests that leave loopback. See CONTRIBUTING.md.
test-aws:
	@scripts/install-tools.sh ssh sftp
	SSM_PROXY_TEST_TARGET='$(TARGET)' SSM_PROXY_TEST_WATCH='$(WATCH)' SSM_PROXY_TEST_OTHER_PROFILE='$(OTHER_PROFILE)' \
		SSM_PROXY_TEST_RESTART_AGENT='$(RESTART_AGENT)' go test -tags aws -count=1 -v -timeout 100m ./test/aws
