package deploy

import (
	"slices"
	"strings"
	"testing"
)

const dockerfile = "deploy/container/Dockerfile"

func imageUser(t *testing.T) string {
	t.Helper()
	return find(t, read(t, dockerfile), `^USER ([1-9]\d*):`)
}

func TestDockerfileAgreesWithTheRepository(t *testing.T) {
	text := read(t, dockerfile)
	// The image takes a later patch release than go.mod's minimum, for its security fixes.
	same(t, "Go version", find(t, text, `^FROM .*golang:(\d+\.\d+)`), find(t, read(t, "go.mod"), `^go (\d+\.\d+)`))
	same(t, "version variable", find(t, text, `-X (\S+)=`), find(t, read(t, "Makefile"), `-X (\S+)=`))
	same(t, "entry point", find(t, text, `^ENTRYPOINT \["(.+)"\]`), find(t, text, `-o /image(\S+)`))

	files := sources(t, find(t, text, `-o \S+ (\S+)$`))
	if !slices.Contains(files, "cmd/ssm-gatewayd/main.go") {
		t.Error("the image does not hold the gateway")
	}
	ignore := strings.Split(read(t, ".dockerignore"), "\n")
	if script := find(t, text, `(\S+) \./cmd/ssm-gatewayd >/image/\S+NOTICES`); !slices.Contains(ignore, "!"+script) {
		t.Errorf(".dockerignore keeps %s from the build", script)
	}
	fetcher := find(t, text, `^RUN .*go run .*\./(\S+) -web=\$WEB$`)
	for _, needed := range []string{fetcher, find(t, read(t, fetcher+"/main.go"), `lockFile += "(.+)"`)} {
		if !slices.Contains(ignore, "!"+needed) {
			t.Errorf(".dockerignore keeps %s from the build", needed)
		}
	}
	same(t, "default of WEB", find(t, text, `^ARG WEB=(.*)`), "yes")
	if strings.Index(text, fetcher) > min(strings.Index(text, "go build"), strings.Index(text, "notices.sh")) {
		t.Error("the web console's libraries come too late for the gateway or its notices")
	}
	for _, file := range append(files, "go.mod", "go.sum") {
		if top, _, _ := strings.Cut(file, "/"); !slices.Contains(ignore, "!"+top) {
			t.Errorf(".dockerignore keeps %s from the build", file)
		}
	}
}
