package iam

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// folder is deploy/iam, as seen from a package that is two levels deep.
const folder = "../../deploy/iam"

// A Trial holds programs to the policies in deploy/iam, and notes which actions they use.
// It is safe for concurrent use.
type Trial struct {
	t        testing.TB
	policies map[string][]Statement // by their files' names, without .json

	mu       sync.Mutex
	attached []string
	used     map[grant]bool
	denied   map[string]bool
}

// A grant is one action of one statement.
type grant struct{ policy, sid, action string }

// NewTrial starts with no policy attached.
func NewTrial(t testing.TB) *Trial {
	trial := &Trial{t: t, policies: map[string][]Statement{}, used: map[grant]bool{}, denied: map[string]bool{}}
	files, _ := filepath.Glob(folder + "/*.json")
	if len(files) == 0 {
		t.Fatal("there are no policies in " + folder)
	}
	for _, file := range files {
		document, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		trial.policies[strings.TrimSuffix(filepath.Base(file), ".json")] = Parse(t, string(document))
	}
	return trial
}

// Attach replaces the policies in force.
func (trial *Trial) Attach(policies ...string) {
	trial.mu.Lock()
	defer trial.mu.Unlock()
	trial.attached = policies
}

// AllowsCall is for [sandbox.Sandbox.Enforce].
func (trial *Trial) AllowsCall(call sandbox.Call) bool { return trial.Allows(requestOf(call)) }

// Allows judges a request by the policies in force.
func (trial *Trial) Allows(r Request) bool {
	trial.mu.Lock()
	defer trial.mu.Unlock()
	used := map[grant]bool{}
	for _, target := range r.Resources {
		allowed := false
		for _, policy := range trial.attached {
			for _, s := range trial.policies[policy] {
				if s.allows(trial.t, r, target) {
					allowed, used[grant{policy, s.Sid, r.Action}] = true, true
				}
			}
		}
		if !allowed {
			trial.denied[r.Action] = true
			return false
		}
	}
	maps.Copy(trial.used, used)
	return true
}

// TakeDenied returns the sorted actions that have been denied since it was last called.
func (trial *Trial) TakeDenied() []string {
	trial.mu.Lock()
	defer trial.mu.Unlock()
	defer clear(trial.denied)
	return slices.Sorted(maps.Keys(trial.denied))
}

// ExpectAllUsed fails the test for each action that nothing has used, in the policies whose names have a prefix.
func (trial *Trial) ExpectAllUsed(prefix string, except ...string) {
	trial.t.Helper()
	trial.mu.Lock()
	defer trial.mu.Unlock()
	for policy, statements := range trial.policies {
		for _, s := range statements {
			for _, action := range s.Action {
				isMeant := strings.HasPrefix(policy, prefix) && !slices.Contains(except, policy)
				if isMeant && !trial.used[grant{policy, s.Sid, action}] {
					trial.t.Errorf("nothing used %s, which %s.json allows in %s", action, policy, s.Sid)
				}
			}
		}
	}
}
