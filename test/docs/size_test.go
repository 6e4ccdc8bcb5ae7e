package docs

import (
	"strings"
	"testing"
)

// The manual stays short enough to read. To add to it, first take out what is said twice.
const (
	maxPages       = 26
	maxManualWords = 30_000
	maxReadmeWords = 750
)

// manual returns the pages under docs/.
func manual(t *testing.T) []Page {
	var pages []Page
	for _, page := range All(t) {
		if strings.HasPrefix(page.Name, "docs/") {
			pages = append(pages, page)
		}
	}
	return pages
}

// words counts as wc -w does, so code and the bars of tables count too.
func words(page Page) int { return len(strings.Fields(page.Source)) }

func TestTheManualKeepsToItsSize(t *testing.T) {
	pages := manual(t)
	if len(pages) > maxPages {
		t.Errorf("docs/ has %d pages, and may have %d", len(pages), maxPages)
	}
	total := 0
	for _, page := range pages {
		total += words(page)
	}
	if total > maxManualWords {
		t.Errorf("docs/ has %d words, and may have %d; `wc -w docs/*.md` shows where", total, maxManualWords)
	}
	if count := words(Read(t, "README.md")); count > maxReadmeWords {
		t.Errorf("README.md has %d words, and may have %d", count, maxReadmeWords)
	}
}

func TestEachPageOpensWithACodeBlock(t *testing.T) {
	for _, page := range manual(t) {
		opening, _, _ := strings.Cut(page.Source, "\n## ")
		if !fencedBlock.MatchString(opening) {
			t.Errorf("%s has no code block before its first second-level heading", page.Name)
		}
	}
}
