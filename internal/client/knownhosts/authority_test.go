package knownhosts

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

func TestListedFilesMayHaveSpaces(t *testing.T) {
	for _, want := range [][]string{
		{"none"},
		{"/none/known_hosts", "/none/known_hosts2"},
		{"/none/Application Support/known  hosts", "/none/Ann Lee/known_hosts2"},
		{os.DevNull, "relative"},
	} {
		if got := listedFiles(openssh.Installation{}, strings.Join(want, " ")); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
