// Package safetext escapes text that others chose, such as tags and a peer's messages, so that it cannot control a
// terminal, forge a line, or be more than one word to ssh or a shell.
package safetext

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Printable replaces each unprintable character with its Go escape, such as \n, \x1b or \u009b.
func Printable(text string) string {
	return replace(text, isUnprintable, func(character string) string {
		return strings.Trim(strconv.Quote(character), `"`)
	})
}

// EscapeBytes writes \xNN for each byte that is not UTF-8, and for each byte of a character that unsafe reports.
// It is for the formats that the manual fixes. Use [Printable] elsewhere.
func EscapeBytes(text string, unsafe func(rune) bool) string {
	return replace(text, unsafe, func(character string) (escaped string) {
		for _, b := range []byte(character) {
			escaped += fmt.Sprintf(`\x%02x`, b)
		}
		return escaped
	})
}

// UTF8 writes each byte that is not UTF-8 as \xNN, so that two such texts stay apart in JSON.
func UTF8(text string) string { return EscapeBytes(text, func(rune) bool { return false }) }

// JSON returns indented JSON, and a newline. It also escapes what JSON allows but a terminal acts on, such as U+009B.
func JSON(value any) (string, error) { return encode(value, "  ") }

// JSONLine is JSON on one line.
func JSONLine(value any) (string, error) { return encode(value, "") }

func encode(value any, indent string) (string, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return EscapeJSON(encoded.String()), err
}

// EscapeJSON makes encoded JSON printable, and leaves its meaning as it is.
func EscapeJSON(encoded string) string {
	unsafe := func(r rune) bool { return r != '\n' && isUnprintable(r) }
	return replace(encoded, unsafe, func(character string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(character)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// replace applies escape to each unsafe character, and to each byte that is not UTF-8.
func replace(text string, unsafe func(rune) bool, escape func(character string) string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || unsafe(r) {
			safe.WriteString(escape(text[:size]))
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}
