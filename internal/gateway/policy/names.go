package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

var (
	validName   = regexp.MustCompile(`^[\w][\w.@+-]{0,63}$`)
	validOSUser = regexp.MustCompile(`^\w[\w.@\\$-]{0,63}$`) // It has no +, which would end it in a route.
)

// IsPlainName reports whether text is a short name of letters, digits and . _ @ + -.
func IsPlainName(text string) bool { return validName.MatchString(text) }

// IsOSUser reports whether a rule could name an OS user.
func IsOSUser(name string) bool { return validOSUser.MatchString(name) }

// maxNameLength is in bytes, and holds any email address.
const maxNameLength = 256

// IsName reports whether text can name a user or a group. Names are compared byte for byte and never
// repaired, so that two people cannot become one. The replacement character is refused, because a
// JSON decoder puts it in the place of any bad byte.
func IsName(text string) bool {
	isUnfit := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	fits := text != "" && len(text) <= maxNameLength
	return fits && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, isUnfit)
}

// HasOutsideNames reports whether a provider or a CA can bring users and groups that the file does not list.
func (p *Policy) HasOutsideNames() bool {
	return p.SSO != nil || slices.ContainsFunc(p.UserCAs, func(ca value.UserCA) bool { return ca.GroupsFromPrincipals })
}

func (p *Policy) indexSpellings() {
	names := slices.Collect(maps.Keys(p.Users))
	for i := range p.Rules {
		names = append(names, p.Rules[i].Users...)
	}
	for _, workload := range p.Workloads {
		names = append(names, workload.Name)
	}
	slices.Sort(names)
	p.spellings = map[string][]string{}
	for _, name := range slices.Compact(names) {
		lower := strings.ToLower(name)
		p.spellings[lower] = append(p.spellings[lower], name)
	}
}

func (p *Policy) indexGroups() {
	p.groups = map[string]bool{}
	add := func(groups []string) {
		for _, group := range groups {
			p.groups[strings.ToLower(group)] = true
		}
	}
	for _, rule := range p.AllRules() {
		if add(rule.Groups); rule.Approval != nil {
			add(rule.Approval.By)
		}
	}
	for _, deny := range p.Deny {
		add(deny.Groups)
	}
}

// checkSpelling refuses a name that the file has only in another case. Treating the two as one user could
// grant someone else's access, and treating them as two could bypass an expiry or a recording.
func (p *Policy) checkSpelling(user string) error {
	spellings := p.spellings[strings.ToLower(user)]
	if len(spellings) == 0 || slices.Contains(spellings, user) {
		return nil
	}
	return fmt.Errorf("the name %q differs only in case from %q in the gateway's configuration", user, spellings[0])
}

var notInLabel = regexp.MustCompile(`[^\w.@+-]`)

// Label returns a user's name in a form that AWS accepts anywhere, of at most length bytes. A name that
// must change ends in = and a digest. No unchanged name has an =, so no two names share a label.
func Label(user string, length int) string {
	if validName.MatchString(user) && len(user) <= length {
		return user
	}
	digest := sha256.Sum256([]byte(user))
	suffix := "=" + hex.EncodeToString(digest[:12])
	readable := notInLabel.ReplaceAllString(user, "-")
	return readable[:min(len(readable), length-len(suffix))] + suffix
}
