package main

import (
	"os"
	"testing"
)

func readPicture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../../docs/pictures/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestThePictureIsDrawnFromItsRecording(t *testing.T) {
	if svg, err := drawTerminal(readPicture(t, "demo.txt")); err != nil || svg != readPicture(t, "demo.svg") {
		t.Errorf("demo.svg is stale, so run `make pictures`: %v", err)
	}
}
