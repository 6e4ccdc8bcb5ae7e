// Package iam evaluates the policies in deploy/iam, and holds the programs' calls against them.
package iam

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Statement is the part of IAM's grammar that our policies use. Anything else fails the test.
type Statement struct {
	Sid, Effect      string
	Action, Resource Values
	Condition        Conditions
}

// Conditions maps an operator to its keys, and those to their values.
type Conditions map[string]map[string]Values

// Values is one string, or a list of them.
type Values []string

// UnmarshalJSON takes either form.
func (v *Values) UnmarshalJSON(text []byte) error {
	*v = make(Values, 1)
	if json.Unmarshal(text, &(*v)[0]) == nil {
		return nil
	}
	return json.Unmarshal(text, (*[]string)(v))
}

// Parse returns the statements of a policy.
func Parse(t testing.TB, document string) []Statement {
	t.Helper()
	var parsed struct {
		Version   string
		Statement []Statement
	}
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&parsed); err != nil {
		t.Fatal(err)
	}
	if parsed.Version != "2012-10-17" {
		t.Errorf("version %q has no variables", parsed.Version)
	}
	for _, s := range parsed.Statement {
		if s.Effect != "Allow" {
			t.Errorf("the evaluator does not know the effect %q", s.Effect)
		}
	}
	return parsed.Statement
}

// Keys are the condition keys of a request, in lower case since IAM ignores theirs.
type Keys map[string]string

// Resource is an ARN, with the keys that it brings, such as its tags.
type Resource struct {
	ARN  string
	Keys Keys
}

// Request is one call, which must be allowed on each of its resources.
type Request struct {
	Action    string
	Resources []Resource
	Keys      Keys
}

// Permits reports whether the statements together allow a request.
func Permits(t testing.TB, statements []Statement, r Request) bool {
	t.Helper()
	for _, target := range r.Resources {
		if !slices.ContainsFunc(statements, func(s Statement) bool { return s.allows(t, r, target) }) {
			return false
		}
	}
	return true
}

func (s Statement) allows(t testing.TB, r Request, target Resource) bool {
	lookUp := func(key string) (string, bool) {
		if value, ok := target.Keys[strings.ToLower(key)]; ok {
			return value, true
		}
		value, ok := r.Keys[strings.ToLower(key)]
		return value, ok
	}
	return s.Action.match(r.Action) && s.Resource.expand(lookUp).match(target.ARN) && s.Condition.hold(t, lookUp)
}

func (c Conditions) hold(t testing.TB, lookUp func(string) (string, bool)) bool {
	all := true
	for operator, tests := range c {
		operator, ifExists := strings.CutSuffix(operator, "IfExists")
		for key, wanted := range tests {
			value, present := lookUp(key)
			var holds bool
			switch operator {
			case "StringEquals", "NumericEquals", "Bool":
				holds = slices.Contains(wanted.expand(lookUp), value)
			case "StringLike":
				holds = wanted.expand(lookUp).match(value)
			default:
				t.Errorf("the evaluator does not know %s", operator)
			}
			all = all && (present && holds || !present && ifExists)
		}
	}
	return all
}

var policyVariable = regexp.MustCompile(`\$\{(.*?)\}`)

// expand fills in variables. One without a value matches nothing.
func (v Values) expand(lookUp func(string) (string, bool)) (expanded Values) {
	for _, text := range v {
		complete := true
		text = policyVariable.ReplaceAllStringFunc(text, func(variable string) string {
			value, ok := lookUp(variable[2 : len(variable)-1])
			complete = complete && ok
			return value
		})
		if complete {
			expanded = append(expanded, text)
		}
	}
	return expanded
}

func (v Values) match(text string) bool {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	return slices.ContainsFunc(v, func(pattern string) bool {
		return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(text)
	})
}
