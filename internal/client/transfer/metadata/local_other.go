//go:build !linux && !darwin

package metadata

import (
	"context"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// Same cannot tell here, so files are replaced in place.
func Same(context.Context, string, string) bool { return false }

// AddDetails adds what only this system tells of a local file.
func AddDetails(described *plan.Info, _ fs.FileInfo) {
	if described.Accessed == 0 {
		described.Accessed = time.Now().UnixNano()
	}
}
