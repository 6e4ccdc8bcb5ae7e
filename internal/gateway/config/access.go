package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// Notify is where requests and decisions are posted.
type Notify struct {
	// Webhook and SecretFile are the URL, and a file with the key that signs each post. Required.
	Webhook    string `yaml:"webhook"`
	SecretFile string `yaml:"secret_file"`
}

// Secret returns the key that signs the posts. It is empty if there is no webhook.
func (n *Notify) Secret() (string, error) {
	if n == nil {
		return "", nil
	}
	return ReadSecret("secret_file", n.SecretFile)
}

// ReadSecret reads the file that a key names.
func ReadSecret(key, path string) (string, error) {
	content, err := bounded.ReadFile(path, keys.MaxFileSize)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err // The path is left out, in case it is the secret itself, pasted by mistake.
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", key, err)
	}
	secret := strings.TrimSpace(string(content))
	if secret == "" {
		return "", errors.New(key + " is empty")
	}
	return secret, nil
}

func (n *Notify) validate(at place) error {
	if n == nil {
		return nil
	}
	if address, err := url.Parse(n.Webhook); err != nil || !policy.IsSecure(address) {
		return at.key("webhook").errorf("webhook needs an https URL; http is for loopback only")
	}
	if n.SecretFile == "" {
		return at.errorf("notify needs a secret_file, whose content signs each post")
	}
	return nil
}

const maxApprovers = 10

// validateConditions also fills in the defaults.
func (c *Config) validateConditions(r *policy.Rule, at place) error {
	switch within := at.key("signed_in_within"); {
	case at.has("signed_in_within") && r.SignedInWithin == 0:
		return within.errorf("signed_in_within must be more than 0")
	case r.SignedInWithin > 0 && !c.SignsIn():
		return within.errorf("signed_in_within needs sso or workloads, since nobody else signs in")
	case r.Approval == nil:
		return nil
	}
	approvers, at := r.Approval, at.key("approval")
	if !at.has("count") {
		approvers.Count = cmp.Or(approvers.Count, 1)
	}
	switch longest := time.Duration(approvers.Max); {
	case len(approvers.By) == 0 && !at.has("by"):
		return at.errorf("approval needs by, the groups that may approve")
	case longest < time.Second || longest > policy.MaxApproval:
		return at.key("max").errorf("approval needs a max, of up to %s", value.Duration(policy.MaxApproval))
	case approvers.Count < 1 || approvers.Count > maxApprovers:
		return at.key("count").errorf("count must be from 1 to %d", maxApprovers)
	}
	return checkEach(approvers.By, c.isName, "a group's name", at.key("by"))
}

func (c *Config) validateDenies(list place) error {
	taken := map[string]bool{}
	for i, deny := range c.Deny {
		at := list.item(i)
		if !policy.IsPlainName(deny.Name) || taken[deny.Name] {
			return at.key("name").errorf("a deny needs a name of its own, of letters, digits and . _ @ + -")
		}
		taken[deny.Name] = true
		if len(deny.Users)+len(deny.Groups) == 0 {
			return at.errorf("deny %s names no users and no groups", deny.Name)
		}
		if err := cmp.Or(
			checkEach(deny.Users, c.isName, "a user's name", at.key("users")),
			checkEach(deny.Groups, c.isName, "a group's name", at.key("groups")),
			validateSelection(deny.Targets, "deny "+deny.Name, at.key("targets")),
		); err != nil {
			return err
		}
	}
	return nil
}

const defaultJobValidFor = 15 * time.Minute

// ownerClaims are, for the issuers that give anyone a token, the claims that say whose job it is.
var ownerClaims = map[string][]string{
	"https://token.actions.githubusercontent.com": {
		"repository", "repository_id", "repository_owner", "repository_owner_id", "sub", "workflow_ref",
	},
	"https://gitlab.com": {"project_path", "project_id", "namespace_path", "namespace_id", "sub"},
}

// validateWorkloads also fills in the defaults.
func (c *Config) validateWorkloads(list place) error {
	taken := map[string]bool{}
	for name := range c.Users {
		taken[strings.ToLower(name)] = true
	}
	for i := range c.Workloads {
		w, at := &c.Workloads[i], list.item(i)
		if !at.has("valid_for") {
			w.ValidFor = cmp.Or(w.ValidFor, value.Duration(defaultJobValidFor))
		}
		owners := ownerClaims[w.Issuer]
		if owners == nil {
			owners = slices.Sorted(maps.Keys(w.Claims))
		}
		namesOwner := slices.ContainsFunc(owners, func(claim string) bool {
			fixed, _, _ := strings.Cut(w.Claims[claim], "*")
			return !slices.Contains([]string{"", "repo:", "project_path:"}, fixed)
		})
		switch {
		case !policy.IsPlainName(w.Name) || taken[strings.ToLower(w.Name)]:
			return at.key("name").errorf("a workload needs a name that no user has, of letters, digits and . _ @ + -")
		case !isIssuer(w.Issuer):
			return at.key("issuer").errorf(needsIssuer)
		case w.Audience == "":
			return at.key("audience").errorf("workload %s needs an audience", w.Name)
		case !namesOwner:
			return at.key("claims").errorf("workload %s needs claims that say whose job it is, such as repository or "+
				"project_path, since anyone may be able to get a token from its issuer", w.Name)
		case w.ValidFor == 0:
			return at.key("valid_for").errorf("valid_for must be more than 0")
		}
		taken[strings.ToLower(w.Name)] = true
		if err := checkEach(w.Groups, c.isName, "a group's name", at.key("groups")); err != nil {
			return err
		}
	}
	return nil
}
