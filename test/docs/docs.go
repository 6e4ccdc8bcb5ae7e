// Package docs reads the manual's Markdown, for the tests that hold it to the product.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Page is one Markdown file.
type Page struct {
	// Name is the path from the root of the repository.
	Name string
	// Source is the whole file.
	Source string
	// Prose is everything outside the code blocks.
	Prose  string
	Blocks []Block
}

// Block is a fenced code block.
type Block struct {
	// Note is the text of an HTML comment on the line before the block.
	Note     string
	Language string
	Text     string
}

// root is the repository, as seen from a package directly under test/.
const root = "../.."

var (
	fencedBlock = regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
)

// Read parses the page with a name such as docs/ssh.md.
func Read(t testing.TB, name string) Page {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	page := Page{Name: name, Source: string(content), Prose: fencedBlock.ReplaceAllString(string(content), "")}
	for _, match := range fencedBlock.FindAllStringSubmatch(string(content), -1) {
		page.Blocks = append(page.Blocks, Block{Note: match[1], Language: match[2], Text: match[3]})
	}
	return page
}

// All returns the pages at the root and under docs/.
func All(t testing.TB) []Page {
	t.Helper()
	var pages []Page
	for _, folder := range []string{".", "docs"} {
		paths, err := filepath.Glob(filepath.Join(root, folder, "*.md"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no pages in %s: %v", folder, err)
		}
		for _, path := range paths {
			pages = append(pages, Read(t, filepath.Join(folder, filepath.Base(path))))
		}
	}
	return pages
}

// Spans returns the inline code of the prose, each piece on one line.
func (p Page) Spans() []string {
	var spans []string
	for _, match := range codeSpan.FindAllStringSubmatch(p.Prose, -1) {
		spans = append(spans, strings.ReplaceAll(match[1], "\n", " "))
	}
	return spans
}
