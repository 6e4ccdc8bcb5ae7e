package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const maxTests = 1000

// runTests leaves every expires out of account, or a file that loads today could keep the gateway from starting
// tomorrow.
func (c *Config) runTests(list place) error {
	if len(c.Tests) > maxTests {
		return list.errorf("there are more than %d tests", maxTests)
	}
	timeless, scopes := c.AsOf(time.Unix(0, 0)), c.AllScopes()
	for i, test := range c.Tests {
		at := list.item(i)
		if err := c.validateTest(test, at); err != nil {
			return err
		}
		instance := c.instanceOf(test, scopes)
		if len(instance.SeenFrom) == 0 && test.Account+test.Region != "" {
			return at.errorf("no rule or account has the test's account and region")
		}
		id := policy.Identity{User: test.User, Groups: test.Groups}
		ways := timeless.Ways(id, instance, "").To(test.As, int(test.Port))
		if got := ways.Decision(); got != test.Expect {
			return at.errorf("the test expects %s, but the decision is %s%s", test.Expect, got, c.cause(id, instance, ways))
		}
	}
	return nil
}

func (c *Config) validateTest(test policy.Test, at place) error {
	switch {
	case !slices.Contains([]policy.Decision{policy.Allowed, policy.ByApproval, policy.Denied}, test.Expect):
		return at.key("expect").errorf("a test needs expect: allow, approval or deny")
	case test.User == "" && len(test.Groups) == 0:
		return at.errorf("a test needs a user or groups")
	case test.ID == "" && test.Tags == nil:
		return at.errorf("a test needs an id or tags")
	case test.ID != "" && !target.IsID(test.ID):
		return at.key("id").errorf("%q is not an instance id", test.ID)
	case test.As != "" && test.Port != 0:
		return at.key("port").errorf("a test has as, for a login, or port, for a tunnel, but not both")
	}
	return nil
}

// instanceOf returns one that is in each account and region that the test leaves open.
func (c *Config) instanceOf(test policy.Test, scopes []target.Scope) policy.Target {
	instance := policy.Target{Target: target.ByID(test.ID, target.Scope{Region: test.Region})}
	if instance.Kind != target.Node {
		instance.Tags = map[string]string{}
		maps.Copy(instance.Tags, test.Tags)
	}
	if test.Account != "" {
		scopes = c.InAccount(test.Account, scopes)
		instance.Scope.Role = c.Accounts[test.Account].Role
	}
	instance.SeenFrom = slices.DeleteFunc(slices.Clone(scopes), func(scope target.Scope) bool {
		return test.Region != "" && cmp.Or(scope.Region, test.Region) != test.Region
	})
	return instance
}

func (c *Config) cause(id policy.Identity, instance policy.Target, ways policy.Ways) string {
	if names := c.DeniesFor(id).Covering(instance.Target); names != nil {
		return ", by deny " + strings.Join(names, " and ")
	}
	if len(ways) == 0 {
		return ", since no rule grants it"
	}
	return fmt.Sprintf(", by rule %s", ways[0].Rule.Name)
}
