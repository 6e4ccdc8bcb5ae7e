package policy

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxRouteLength = 512

// Route is an SSH user name, which says where to go and nothing about who is going.
type Route struct {
	OSUser string // empty in a login that leaves it to the rules
	Target string // empty unless the connection is a login
}

// ParseRoute splits at the first +.
func ParseRoute(userName string) (Route, error) {
	plain := utf8.ValidString(userName) && !strings.ContainsFunc(userName, unicode.IsControl)
	if !plain || len(userName) > maxRouteLength {
		return Route{}, errors.New("the user name is too long, or not plain text")
	}
	osUser, target, isLogin := strings.Cut(userName, "+")
	if isLogin && target == "" {
		return Route{}, errors.New("a login's user name is USER+INSTANCE")
	}
	return Route{OSUser: osUser, Target: target}, nil
}
