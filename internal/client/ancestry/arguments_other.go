//go:build !linux && !darwin && !windows

package ancestry

// Arguments cannot be read here.
func Arguments(int) []string { return nil }
