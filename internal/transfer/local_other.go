//go:build !linux && !darwin

package transfer

import (
	"context"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/transfer/plan"
)

// sameMetadata cannot tell here, so files are replaced in place.
func (local) sameMetadata(context.Context, string, string) (bool, error) { return false, nil }

func addLocalDetails(described *plan.Info, _ fs.FileInfo) {
	if described.Accessed == 0 {
		described.Accessed = time.Now().UnixNano()
	}
}
