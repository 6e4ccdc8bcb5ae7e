// Command pictures draws a terminal window as SVG. It reads the output of `make demo` from stdin, and writes stdout.
package main

import (
	"fmt"
	"io"
	"os"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "pictures:", err)
		os.Exit(1)
	}
}

func run() error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	svg, err := drawTerminal(string(input))
	if err != nil {
		return err
	}
	_, err = io.WriteString(os.Stdout, svg)
	return err
}
