package main

import (
	"fmt"
	"regexp"
	"strconv"
)

// headlines are the rows to draw, by the names that the benchmarks print.
var headlines = []struct{ row, title, direction string }{
	{"login, each side's default", "First login", "less is better"},
	{"repeat, on a kept connection", "Repeat, with --reuse", "less is better"},
	{"ansible: against aws_ssm", "Ansible, 30 tasks", "less is better"},
	{"upload of 100 MB", "Upload over ssh", "more is better"},
	{"bond: cat of 100 MB", "Download with a bond", "more is better"},
	{"idle memory", "Idle memory", "less is better"},
}

// figure is one row of the benchmarks' output.
type figure struct {
	ours, official float64
	unit           string
}

func findFigure(output, row string) (figure, error) {
	pattern := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(row) + ` +([\d.]+) against +([\d.]+) (\S+) +ratio`)
	matches := pattern.FindAllStringSubmatch(output, -1)
	if len(matches) != 1 {
		return figure{}, fmt.Errorf("the output has %d rows called %q, and not one", len(matches), row)
	}
	found := figure{unit: matches[0][3]}
	_, err := fmt.Sscan(matches[0][1]+" "+matches[0][2], &found.ours, &found.official)
	return found, err
}

// drawChart gives each pair of bars its own scale, which starts at zero.
func drawChart(output string) (string, error) {
	const barsLeft, longestBar, barHeight, rowHeight = 210, 440, 18, 62
	var picture canvas
	picture.box(barsLeft, 18, 12, 12, 2, accent)
	picture.text(barsLeft+18, 29, bright, "ssm-proxy")
	picture.box(barsLeft+120, 18, 12, 12, 2, dim)
	picture.text(barsLeft+138, 29, bright, "AWS CLI with the official plugin")

	y := 52
	for _, headline := range headlines {
		found, err := findFigure(output, headline.row)
		if err != nil {
			return "", err
		}
		bar := func(top int, value float64, color string) {
			length := int(longestBar * value / max(found.ours, found.official))
			picture.box(barsLeft, top, length, barHeight, 2, color)
			picture.text(barsLeft+length+8, top+14, bright, rounded(value)+" "+found.unit)
		}
		picture.text(margin, y+14, bright, headline.title)
		picture.text(margin, y+36, dim, headline.direction)
		bar(y, found.ours, accent)
		bar(y+barHeight+4, found.official, dim)
		y += rowHeight
	}
	picture.text(margin, y+8, dim, "Measured through a stand-in for AWS, not against AWS itself.")
	return picture.svg(y+8+margin, "Helvetica, Arial, DejaVu Sans, sans-serif"), nil
}

// rounded keeps two significant digits, since runs differ by more than the third.
func rounded(value float64) string {
	decimals := 2
	switch {
	case value >= 10:
		decimals = 0
	case value >= 1:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
