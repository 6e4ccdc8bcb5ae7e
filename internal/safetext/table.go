package safetext

import (
	"cmp"
	"strings"

	"github.com/rivo/uniseg"
)

// Table returns a printable line for each row of cells, with - for an empty cell. It measures cells
// as a terminal does, where some characters take two columns. All rows must have the same length.
func Table(rows [][]string) string {
	const gap = 2
	lines := make([]string, len(rows))
	for column := range rows[0] {
		var cells []string
		width := 0
		for _, row := range rows {
			cell := cmp.Or(Printable(row[column]), "-")
			cells = append(cells, cell)
			width = max(width, uniseg.StringWidth(cell))
		}
		for n, cell := range cells {
			lines[n] += cell + strings.Repeat(" ", width+gap-uniseg.StringWidth(cell))
		}
	}
	for n, line := range lines {
		lines[n] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n") + "\n"
}
