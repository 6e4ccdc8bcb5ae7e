package safetext

import "fmt"

// Size writes a number of bytes for people, in powers of 1000.
func Size(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprintf("%d B", bytes)
	}
	amount := float64(bytes) / 1000
	units := []string{"kB", "MB", "GB", "TB"}
	for amount >= 1000 && len(units) > 1 {
		amount /= 1000
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %s", amount, units[0])
}
