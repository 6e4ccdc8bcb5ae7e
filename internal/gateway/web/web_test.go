package web

import (
	"strings"
	"testing"
	"time"
)

func TestABuildWithoutTheLibrariesSaysHowToGetThem(t *testing.T) {
	for _, name := range []string{"terminal", "recording"} {
		for _, hasScreens := range []bool{false, true} {
			var page strings.Builder
			err := templates().ExecuteTemplate(&page, name, view{Zone: time.UTC, Page: map[string]any{"HasScreens": hasScreens}})
			saysHow, loads := strings.Contains(page.String(), "make build"), strings.Contains(page.String(), "/static/npm/")
			if err != nil || saysHow == hasScreens || loads != hasScreens {
				t.Errorf("%s, with the libraries %v: %v\n%s", name, hasScreens, err, page.String())
			}
		}
	}
}
