package main

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
	"github.com/ssm-proxy/ssm-proxy/internal/manual"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

var update = flag.Bool("update", false, "rewrite the generated tables of docs/gateway-reference.md")

// leastFile has each part whose defaults the parser fills in, with only the keys that it must have.
const leastFile = `
listen: 127.0.0.1:0
state_dir: /state
audit_log: "-"
sso: {issuer: "https://login.example.com", client_id: x}
workloads: [{name: job, issuer: "https://ci.example.com", audience: x, claims: {sub: x}}]
rules: [{name: x, groups: [x], targets: {tags: {Name: x}}, login: {as: [x]}, approval: {by: [x], max: 1h}}]
`

// defaults returns what the parser adds to leastFile.
func defaults(t *testing.T) config.Config {
	c, err := config.Parse([]byte(leastFile))
	if err != nil {
		t.Fatal(err)
	}
	job, rule := &c.Workloads[0], &c.Rules[0]
	c.Listen, c.StateDir, c.AuditLog, c.SSO.Issuer, c.SSO.ClientID = "", "", "", "", ""
	job.Name, job.Issuer, job.Audience, job.Claims = "", "", "", nil
	rule.Name, rule.Groups, rule.Targets.Tags, rule.Login.As = "", nil, nil, nil
	rule.Approval.By, rule.Approval.Max = nil, 0
	// These take their defaults only where they are used.
	c.ReplyWait, rule.Transport = value.Duration(relay.DefaultReplyWait), transport.SSM
	return *c
}

func formatDefault(v any) string {
	switch size, isSize := v.(value.Bytes); {
	case !isSize:
		return fmt.Sprint(v)
	case size%(1<<30) == 0:
		return fmt.Sprintf("%dGiB", size>>30)
	default:
		return fmt.Sprintf("%dMiB", size>>20)
	}
}

func TestReference(t *testing.T) {
	tables, err := manual.Keys{
		Repository: "../..", Defaults: defaults(t), Format: formatDefault,
		Sections: []string{"rules", "limits", "sso", "recordings"},
	}.Tables()
	if err != nil {
		t.Fatal(err)
	}
	root := newRootCommand()
	isLocalToo := func(cmd *cobra.Command) bool { return operate.IsCommand(cmd.Name()) }
	tables["commands"] = manual.Commands(root.Commands()) + "\n" + manual.GlobalFlags(root)
	tables["commands over ssh"] = manual.Commands(slices.DeleteFunc(sshd.Commands(), isLocalToo))
	if err := manual.Sync("../../docs/gateway-reference.md", tables, *update); err != nil {
		t.Error(err)
	}
}
