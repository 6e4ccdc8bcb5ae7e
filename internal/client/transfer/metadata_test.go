//go:build linux

package transfer

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/metadata"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func realServer(t *testing.T) fileSystem {
	s, err := serve(tools.Need(t, "sftp-server"), host{})
	must(t, err)
	t.Cleanup(s.stream.Abort)
	return s.files
}

func TestOnlyAFileWithNothingToLoseIsRenamedOver(t *testing.T) {
	there := realServer(t)
	if _, err := exec.LookPath("python3"); err != nil {
		tools.Lack(t, "python3 is not installed")
	}
	setfacl := tools.Need(t, "setfacl")
	label := func(name, value string) error { return syscall.Setxattr(name, "user.label", []byte(value), 0) }
	for name, test := range map[string]struct {
		mark func(dir, old, draft string) error
		same bool
	}{
		"plain": {func(_, _, _ string) error { return nil }, true},
		"an ACL on the folder": {func(dir, _, _ string) error {
			return exec.Command(setfacl, "-m", fmt.Sprintf("u:%d:rx", os.Getuid()), dir).Run()
		}, true},
		"the same label": {func(_, old, draft string) error { must(t, label(old, "a")); return label(draft, "a") }, true},
		"another label":  {func(_, old, draft string) error { must(t, label(old, "a")); return label(draft, "b") }, false},
		"a hard link":    {func(dir, old, _ string) error { return os.Link(old, dir+"/twin") }, false},
		"a missing file": {func(_, old, _ string) error { return os.Remove(old) }, false},
		"an ACL on the draft": {func(_, _, draft string) error {
			return exec.Command(setfacl, "-m", fmt.Sprintf("u:%d:r", os.Getuid()), draft).Run()
		}, false},
	} {
		dir := t.TempDir()
		old, draft := dir+"/it's $(x) \\ \"\n\xff", dir+"/draft"
		must(t, os.WriteFile(old, []byte("old"), 0o644), os.WriteFile(draft, nil, 0o600), test.mark(dir, old, draft))
		for _, side := range []fileSystem{local{}, there} {
			if same, err := side.sameMetadata(t.Context(), old, draft); same != test.same || err != nil {
				t.Errorf("%s, on %T: %v, %v", name, side, same, err)
			}
		}
	}
}

// Here each file, and the folder, holds what macOS's ls prints of it, and a stand-in for ls prints that.
func TestTheComparisonOnMacOS(t *testing.T) {
	tools.Need(t, "sftp-server") // -short runs no outside program.
	const (
		mac        = `uname() { echo Darwin; }; ls() { cat "$3" || cat "$3/listing"; }; `
		plain      = "-rw-------  1 501  20  - 9 Jan  2 03:04 draft\n"
		provenance = "-rw-r--r--@ 1 501  20  - 3 Feb  3  2020 old\n\tcom.apple.provenance\t  11 \n"
		entry      = " 0: ABCDEFAB-CDEF-ABCD-EFAB-CDEF0000000C deny delete\n"
		home       = "drwxr-x---+ 9 501  20  - 288 Jan  2 03:04 .\n" + entry
		inherited  = " 0: ABCDEFAB-CDEF-ABCD-EFAB-CDEF00000014 inherited allow read\n"
	)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/listing", []byte(home), 0o600))
	for _, c := range []struct{ old, draft, want string }{
		{"-rw-r--r--  1 501  20  - 3 Feb  3  2020 old\n", plain, "same"},
		{provenance, plain, "same"},
		{provenance + inherited, plain + inherited, "same"},
		{provenance, plain + inherited, "different"},
		{provenance + entry, plain, "different"},
		{provenance + "\tcom.apple.metadata:_kMDItemUserTags\t  42 \n", plain, "different"},
		{"-rw-r--r--  2 501  20  - 3 Feb  3  2020 old\n", plain, "different"},
		{"-rw-r--r--  1 501  20  hidden 3 Feb  3  2020 old\n", plain, "different"},
		{"", plain, "different"},
	} {
		old, draft := dir+"/old", dir+"/draft"
		must(t, os.WriteFile(old, []byte(c.old), 0o600), os.WriteFile(draft, []byte(c.draft), 0o600))
		got, err := local{}.run(t.Context(), mac+strings.ReplaceAll(metadata.Comparison, "\n", "; "), old, draft)
		if got != c.want+"\n" {
			t.Errorf("%q beside %q: got %q, %v", c.old, c.draft, got, err)
		}
	}
}

func TestEachRequestOfABatchGetsItsOwnAnswer(t *testing.T) {
	there, dir := realServer(t), t.TempDir()
	var all sync.WaitGroup
	for i := range 40 {
		name, content := fmt.Sprint(dir, "/", i), fmt.Sprint("file ", i)
		want := ""
		if i%7 != 0 {
			want = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			must(t, os.WriteFile(name, []byte(content+" and more"), 0o600))
		}
		all.Go(func() {
			if got, err := there.digest(t.Context(), name, int64(len(content))); got != want {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		})
	}
	all.Wait()
}
