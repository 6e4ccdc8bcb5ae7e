package transfer

import (
	"context"
	"io/fs"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/internal/transfer/plan"
)

func addLocalDetails(described *plan.Info, info fs.FileInfo) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.UID, described.GID = stat.Uid, stat.Gid
		described.Accessed, described.Changed = stat.Atimespec.Nano(), stat.Ctimespec.Nano()
	}
}

// sameMetadata runs ls, since only the C library reads an ACL here.
func (l local) sameMetadata(ctx context.Context, a, b string) (bool, error) {
	verdict, _ := l.run(ctx, "PATH=/bin:/usr/bin\n"+macComparison, a, b)
	return verdict == "same\n", ctx.Err()
}
