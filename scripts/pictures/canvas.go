package main

import (
	"fmt"
	"html"
	"strings"
)

// The pictures bring their own background, so they can be read on light and dark pages alike.
const (
	background = "#1c2128"
	bright     = "#e6edf3"
	dim        = "#9aa4af"
	accent     = "#57c779"

	pictureWidth = 1000
	margin       = 20
)

// canvas collects the elements of a picture.
type canvas struct {
	elements []string
}

func (c *canvas) text(x, y int, color, text string) {
	const format = `<text x="%d" y="%d" fill="%s" xml:space="preserve">%s</text>`
	c.elements = append(c.elements, fmt.Sprintf(format, x, y, color, html.EscapeString(text)))
}

func (c *canvas) box(x, y, width, height, radius int, color string) {
	const format = `<rect x="%d" y="%d" width="%d" height="%d" rx="%d" fill="%s"/>`
	c.elements = append(c.elements, fmt.Sprintf(format, x, y, width, height, radius, color))
}

func (c *canvas) svg(height int, font string) string {
	const format = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d"
 font-family="%[3]s" font-size="14">
<rect width="%[1]d" height="%[2]d" rx="8" fill="%[4]s"/>
%[5]s
</svg>
`
	return fmt.Sprintf(format, pictureWidth, height, font, background, strings.Join(c.elements, "\n"))
}
