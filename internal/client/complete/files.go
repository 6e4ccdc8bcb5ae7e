package complete

import (
	"os"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Files returns the entries of the current folder that start with what was typed. A shell offers
// files itself only when it is given nothing else, so where targets are offered too, we must.
func Files(typed string) []string {
	entries, _ := os.ReadDir(".") // An unreadable folder has nothing to offer.
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		hidden := strings.HasPrefix(name, ".") && typed == ""
		// A name with a colon would be taken for a remote path.
		if !strings.HasPrefix(name, typed) || hidden || strings.Contains(name, ":") || safetext.Printable(name) != name {
			continue
		}
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			name += "/"
		}
		names = append(names, name)
	}
	return names
}

// IsRemotePath reports whether an operand of cp names its machine already. It takes a single letter
// before the colon for a drive.
func IsRemotePath(operand string) bool {
	before, _, found := strings.Cut(operand, ":")
	return found && len(before) > 1 && !strings.ContainsAny(before, `/\`)
}
