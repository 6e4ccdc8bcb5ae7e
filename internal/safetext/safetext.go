// Package safetext prints text that others chose, such as tags and a peer's messages, so that it cannot control the
// terminal or forge a line.
package safetext

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Printable quotes text that could drive the terminal or forge a line, as whoever can tag an instance might.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// JSON returns printable, indented JSON, and a newline.
func JSON(value any) (string, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	return string(escapeUnprintable(encoded)) + "\n", err
}

// escapeUnprintable covers what JSON allows in a string but a terminal acts on, such as U+009B.
func escapeUnprintable(encoded []byte) []byte {
	var escaped bytes.Buffer
	for _, r := range string(encoded) {
		if r == '\n' || strconv.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.Bytes()
}
