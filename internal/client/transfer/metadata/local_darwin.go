package metadata

import (
	"context"
	"io/fs"
	"os/exec"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// AddDetails adds what only this system tells of a local file.
func AddDetails(described *plan.Info, info fs.FileInfo) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.UID, described.GID = stat.Uid, stat.Gid
		described.Accessed, described.Changed = stat.Atimespec.Nano(), stat.Ctimespec.Nano()
	}
}

// Same reports whether two local files are known to be alike. Only the C library reads an ACL here.
func Same(ctx context.Context, a, b string) bool {
	comparison := exec.CommandContext(ctx, "/bin/sh", "-c", macComparison, "sh", a, b)
	comparison.Env = []string{"PATH=/bin:/usr/bin"} // GNU's ls may come first on the user's.
	verdict, _ := comparison.Output()
	return string(verdict) == "same\n"
}
