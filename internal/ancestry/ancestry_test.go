package ancestry

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestProcAndPSDescribeThisProcess(t *testing.T) {
	readers := map[string]func(int) (Process, bool){}
	if _, err := os.Stat("/proc/self/stat"); err == nil {
		readers["/proc"] = fromProc
	}
	if _, err := exec.LookPath("ps"); err == nil {
		readers["ps"] = func(id int) (Process, bool) { return fromPS(t.Context(), id) }
	}
	if len(readers) == 0 {
		tools.Lack(t, "this system has neither /proc nor ps")
	}
	for name, read := range readers {
		got, found := read(os.Getpid())
		if !found || !slices.Equal(got.Arguments, os.Args) {
			t.Errorf("%s says %+v, for a process run as %q", name, got, os.Args)
		}
	}
}
