package picker

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An action is what a key asks of the picker.
type action int

const (
	ignore action = iota
	insert
	choose
	cancel
	suspend

	rowUp
	rowDown
	pageUp
	pageDown
	firstRow
	lastRow

	left
	right
	wordLeft
	wordRight
	lineStart
	lineEnd

	deleteLeft
	deleteRight
	deleteOrCancel
	deleteWord
	deleteToStart
	deleteToEnd
)

// A key is one press, or one paste.
type key struct {
	action action
	text   string // to insert
}

const (
	escape    = '\x1b'
	backspace = '\x7f'

	// The terminal puts these around a paste, so that a line break in it chooses nothing.
	pasteStart = "200~"
	pasteEnd   = "\x1b[201~"

	// maxSequence is far longer than any key's sequence.
	maxSequence = 64
)

// controlKeys are named by their letters.
var controlKeys = map[byte]action{
	'M': choose, 'J': choose, 'C': cancel, 'G': cancel, '\\': cancel, 'Z': suspend,
	'P': rowUp, 'N': rowDown, 'I': rowDown, 'V': pageDown,
	'B': left, 'F': right, 'A': lineStart, 'E': lineEnd,
	'H': deleteLeft, 'D': deleteOrCancel, 'W': deleteWord, 'U': deleteToStart, 'K': deleteToEnd,
}

var altKeys = map[byte]action{
	'b': wordLeft, 'f': wordRight, 'v': pageUp, '<': firstRow, '>': lastRow, backspace: deleteWord,
}

// sequences are what follows ESC [ or ESC O, in xterm, rxvt, tmux and the Linux console.
var sequences = map[string]action{
	"A": rowUp, "B": rowDown, "Z": rowUp, "5~": pageUp, "6~": pageDown,
	"H": firstRow, "1~": firstRow, "7~": firstRow, "F": lastRow, "4~": lastRow, "8~": lastRow,
	"D": left, "C": right, "1;5D": wordLeft, "1;3D": wordLeft, "1;5C": wordRight, "1;3C": wordRight,
	"3~": deleteRight, "M": choose,
}

// errPause reports that the next byte of a sequence did not arrive in time.
var errPause = errors.New("the input paused")

// A byteSource is a keyboard.
type byteSource interface {
	// next waits for a byte.
	next() (byte, error)
	// soon is next with a short timeout, after which it fails with errPause.
	soon() (byte, error)
}

// readKey takes the bytes of one key and no more, so that what is typed after Enter is left for ssh.
func readKey(in byteSource) (key, error) {
	first, err := in.next()
	if err != nil {
		return key{}, err
	}
	return keyFrom(in, first)
}

func keyFrom(in byteSource, first byte) (key, error) {
	switch {
	case first == escape:
		return readEscaped(in)
	case first == backspace:
		return key{action: deleteLeft}, nil
	case first < ' ':
		return key{action: controlKeys[first+'@']}, nil
	}
	return readCharacter(in, first)
}

func readCharacter(in byteSource, first byte) (key, error) {
	encoded := []byte{first}
	for !utf8.FullRune(encoded) {
		b, err := in.next()
		if err != nil {
			return key{}, err
		}
		if utf8.RuneStart(b) {
			return keyFrom(in, b) // What came before it was not UTF-8.
		}
		encoded = append(encoded, b)
	}
	return key{insert, typed(string(encoded))}, nil
}

func readEscaped(in byteSource) (key, error) {
	b, err := in.soon()
	if errors.Is(err, errPause) {
		return key{action: cancel}, nil
	}
	if err != nil {
		return key{}, err
	}
	switch b {
	case '[', 'O':
		return readSequence(in)
	case ']', 'P', '_':
		return key{}, skipReport(in)
	case escape:
		return readEscaped(in) // Some terminals send Alt-arrow as ESC and then the arrow.
	}
	return key{action: altKeys[b]}, nil
}

// readSequence takes a whole sequence even if it is unknown, so that none of it is typed.
func readSequence(in byteSource) (key, error) {
	var sequence []byte
	for len(sequence) < maxSequence {
		b, err := in.next()
		if err != nil {
			return key{}, err
		}
		if b < ' ' {
			return keyFrom(in, b)
		}
		sequence = append(sequence, b)
		// The Linux console's function keys have a second bracket, and rxvt ends shifted keys with a dollar sign.
		if b >= '@' && string(sequence) != "[" || b == '$' {
			break
		}
	}
	if string(sequence) == pasteStart {
		return readPaste(in)
	}
	return key{action: sequences[string(sequence)]}, nil
}

// skipReport discards a terminal's late reply to another program's query.
func skipReport(in byteSource) error {
	var last byte
	for {
		b, err := in.soon()
		if errors.Is(err, errPause) {
			return nil
		}
		if err != nil || b == '\a' || last == escape && b == '\\' {
			return err
		}
		last = b
	}
}

func readPaste(in byteSource) (key, error) {
	var pasted strings.Builder
	for !strings.HasSuffix(pasted.String(), pasteEnd) {
		b, err := in.next()
		if err != nil {
			return key{}, err
		}
		if b == 'C'-'@' {
			return key{action: cancel}, nil // Ctrl-C escapes from a paste whose end marker was lost.
		}
		pasted.WriteByte(b)
	}
	return key{insert, typed(strings.TrimSuffix(pasted.String(), pasteEnd))}, nil
}

// typed keeps what can be shown, with a space for any other kind of white space.
func typed(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case r == utf8.RuneError || !unicode.IsPrint(r):
			return -1
		}
		return r
	}, text)
}
