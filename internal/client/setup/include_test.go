package setup

import (
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	testHead = inclusion{headComment, []string{"Include /new/config", "Include ssm-proxy/config"}}
	testTail = inclusion{tailComment, []string{"Include /new/aliases"}}
)

func included(content string) string {
	config, _ := parseUserConfig(content)
	return config.withHead(testHead).withTail(testTail).String()
}

func excluded(content string) string {
	config, _ := parseUserConfig(content)
	return config.withoutTail(testTail).without(testHead).String()
}

func TestIncludingIsStableAndCanBeUndone(t *testing.T) {
	pieces := []string{"Host a", "Host *", "Match all", "  User b", "", "# note", "\t", "Include other"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var lines []string
		for range random.IntN(7) {
			lines = append(lines, pieces[random.IntN(len(pieces))])
		}
		original := strings.Join(lines, []string{"\n", "\r\n"}[random.IntN(2)])
		once := included(original)
		if twice := included(once); twice != once {
			t.Fatalf("%q became %q, and then %q", original, once, twice)
		}
		if undone := excluded(once); undone != original {
			t.Fatalf("%q came back as %q", original, undone)
		}
	}
}

func TestUndoAfterALineWithAnotherEnding(t *testing.T) {
	for added, original := range map[string]string{"# new\n": "Host a\r\n  User b", "# new\r\n": "Host a\n  User b"} {
		if got := excluded(added + included(original)); got != added+original {
			t.Errorf("%q came back as %q", added+original, got)
		}
	}
}

func TestLinesAddedAroundOursKeepTheirMeaning(t *testing.T) {
	const head = headComment + "\nHost *\nInclude /new/config\n"
	const tail = "\n" + tailComment + "\nHost *\nInclude /new/aliases\n"
	for name, test := range map[string]struct{ before, included, excluded string }{
		"an override above the first release's Include": {
			before:   "Host a.ssm\n  Port 2\nInclude ssm-proxy/config\nHost b\n",
			included: "Host a.ssm\n  Port 2\n" + head + "Host b\n" + tail,
			excluded: "Host a.ssm\n  Port 2\nHost b\n",
		},
		"an override above options for all hosts": {
			before:   "Host a.ssm\n  Port 2\n" + head + "User all\n" + tail,
			included: "Host a.ssm\n  Port 2\n" + head + "User all\n" + tail,
			excluded: "Host a.ssm\n  Port 2\nHost *\nUser all\n",
		},
		"a host at the end": {
			before:   head + "Host a\n" + tail + "Host b\n",
			included: head + "Host a\nHost b\n" + tail,
			excluded: "Host a\nHost b\n",
		},
		"an option at the end": {
			before:   head + "Host a\n" + tail + "User all\n",
			included: head + "Host a\nHost *\nUser all\n" + tail,
			excluded: "Host a\nHost *\nUser all\n",
		},
	} {
		if got := included(test.before); got != test.included {
			t.Errorf("%s: included as %q", name, got)
		}
		if got := excluded(test.before); got != test.excluded {
			t.Errorf("%s: excluded as %q", name, got)
		}
	}
}

func FuzzEditingAConfig(f *testing.F) {
	f.Add("Host a\r\n  User b")
	f.Add("\uFEFF# note\nMatch all\n\n")
	f.Add("Host a\nInclude ssm-proxy/config\n" + tailComment + "\nHost *\nUser b\n")
	f.Fuzz(func(t *testing.T, original string) {
		if _, err := parseUserConfig(original); err != nil {
			return
		}
		once := included(original)
		if !strings.Contains(once, testHead.spellings[0]) || !strings.Contains(once, testTail.spellings[0]) {
			t.Fatalf("%q became %q", original, once)
		}
		if strings.Contains(original, "ssm-proxy") || strings.Contains(original, "/new/") {
			return // It holds lines of ours, which may be rearranged.
		}
		if twice := included(once); twice != once {
			t.Fatalf("%q became %q, and then %q", original, once, twice)
		}
		if undone := excluded(once); undone != original {
			t.Fatalf("%q came back as %q", original, undone)
		}
	})
}
