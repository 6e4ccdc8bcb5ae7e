// Package version says which build is running.
package version

import "runtime/debug"

// release is set by the linker, from git.
var release string

// String returns the version.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
