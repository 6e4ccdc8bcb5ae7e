package openssh

import (
	"fmt"
	"strings"
	"testing"
)

func TestALineThatSSHWouldMisreadIsRefused(t *testing.T) {
	const withHash = "ProxyCommand ssm-proxy connect '--reason=a #1'"
	ofLength := func(length int) string { return "User " + strings.Repeat("x", length-len("User ")) }
	for _, c := range []struct {
		major, minor int
		line, want   string
	}{
		{7, 4, ofLength(1022), ""},
		{7, 4, ofLength(1023), "at most 1022 bytes"},
		{7, 7, ofLength(5000), "at most 4093 bytes"},
		{7, 8, ofLength(5000), ""},
		{8, 4, withHash, ""},
		{8, 5, withHash, "cuts a line at #"},
		{8, 6, withHash, "cuts a line at #"},
		{8, 6, "# a comment with a #", ""},
		{8, 7, withHash, ""},
		{9, 2, "User a\nHost *", "control character"},
	} {
		file := ConfigWriter{SSH: Installation{Major: c.major, Minor: c.minor}}
		file.Line(c.line)
		file.Line("Host *")
		if _, err := file.Text(); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v, %.50q: got %v, want %q", file.SSH, c.line, err, c.want)
		}
	}
}
