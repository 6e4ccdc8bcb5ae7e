package deploy

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/test/iam"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestTerraformIsFormatted(t *testing.T) {
	output(t, tool(t, "tofu", "fmt", "-check", "-diff", "-recursive", "deploy/terraform"))
}

func TestTerraformValidatesAndPlans(t *testing.T) {
	t.Parallel()
	registry := tools.Need(t, "terraform-provider-aws")
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS(filepath.Join(root, "deploy"))))

	// tofu looks under its own registry's name, and follows a link only to a platform's folder.
	plugins := filepath.Join(dir, "plugins")
	platforms, err := fs.Glob(os.DirFS(registry), "hashicorp/aws/*/*")
	must(t, err)
	for _, platform := range platforms {
		link := filepath.Join(plugins, "registry.opentofu.org", platform)
		must(t, os.MkdirAll(filepath.Dir(link), 0o700))
		must(t, os.Symlink(filepath.Join(registry, platform), link))
	}

	var said string
	for _, arguments := range [][]string{{"init", "-plugin-dir=" + plugins}, {"validate"}, {"test"}} {
		cmd := tool(t, "tofu", append(arguments, "-no-color")...)
		cmd.Dir = filepath.Join(dir, "deploy", "terraform")
		said = output(t, cmd)
	}
	find(t, said, `(11 passed, 0 failed)`)
}

// evaluate runs the part of the module that needs no provider, with the manual's
// example of access and with fixed values for what AWS would tell it. Each of variables is a line NAME = VALUE.
func evaluate(t *testing.T, expression string, variables ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{
		"iam/gateway.json", "iam/gateway-store.json",
		"terraform/variables.tf", "terraform/documents.tf", "terraform/settings.yaml.tftpl",
	} {
		write(t, dir, name, read(t, "deploy/"+name))
	}
	write(t, dir, "terraform/aws.tf", `locals {
  account_id          = "777788889999"
  bucket              = "the-bucket"
  partition           = "aws-us-gov"
  region              = "us-gov-west-1"
  load_balancer_cidrs = ["10.0.0.0/24", "10.0.1.0/24"]
}`)
	write(t, dir, "terraform/terraform.tfvars", `
os_users            = ["deploy"]
assumable_role_arns = ["arn:aws-us-gov:iam::444455556666:role/ssm-gateway"]
`+find(t, read(t, "docs/gateway-operations.md"), `(?s)(access += <<-EOT.*?EOT\n)`)+strings.Join(variables, "\n"))

	// Base64 spares undoing the console's quoting.
	cmd := tool(t, "tofu", "console", "-no-color")
	cmd.Dir, cmd.Stdin = filepath.Join(dir, "terraform"), strings.NewReader("base64encode("+expression+")\n")
	value, err := base64.StdEncoding.DecodeString(find(t, output(t, cmd), `^"(.+)"$`))
	must(t, err)
	return string(value)
}

func TestTerraformConfiguration(t *testing.T) {
	text := evaluate(t, "local.config")
	check(t, text, "/etc/ssm-gatewayd")
	config := parse(t, text)
	same(t, "console", config.Console, nil)
	same(t, "rules", len(config.Rules), 1)
	same(t, "trusted proxies", fmt.Sprint(config.TrustedProxies), "[10.0.0.0/24 10.0.1.0/24]")
	drainFits(t, config, evaluate(t, "local.stop_seconds"))

	main := read(t, "deploy/terraform/main.tf")
	same(t, "SSH port", find(t, main, `ssh_port += (\d+)`), portOf(config.Listen))
	same(t, "admin port", find(t, main, `admin_port += (\d+)`), portOf(config.AdminListen))
	same(t, "user", find(t, main, `uid += (\d+)`), imageUser(t))
	same(t, "state", find(t, main, `"state", containerPath = "(/var.+?)"`), config.StateDir)
	same(t, "state to migrate", find(t, main, `"file-system", containerPath = "(.+?)"`), config.StateDir)
	files := find(t, main, `"config", containerPath = "(.+?)", readOnly`)
	same(t, "configuration", path.Join(files, find(t, main, `"\$CONFIG" >/config/(.+)`)), defaultConfigPath(t))
	same(t, "host key", path.Join(files, find(t, main, `"\$HOST_KEY" >/config/(.+)`)), config.HostKey[0])
}

func TestTerraformConsole(t *testing.T) {
	example := find(t, read(t, "docs/gateway-operations.md"), `(?s)^(console = \{.*?^\}\n)`)
	text := evaluate(t, "local.config", example)
	find(t, check(t, text, "/etc/ssm-gatewayd"), `(use the web console)`)
	same(t, "console", *parse(t, text).Console, config.Console{Listen: "0.0.0.0:8080", URL: "https://gateway.example.com"})
}

func TestTerraformTaskPolicy(t *testing.T) {
	document := evaluate(t, "local.task_policy")
	sameActions(t, allowed(t, document), allowedByFiles(t, "gateway*.json"))
	same(t, "accounts for keys", find(t, document, `"ec2:osuser":(\[.*?\])`), `["deploy"]`)
	there, statements := place{"aws-us-gov", "777788889999"}, iam.Parse(t, document)
	web := there.instance("web")
	expect(t, statements, true, there.session(web, sshDocument), there.session(web, remoteHostDocument))
	expect(t, statements, true, push(web, "deploy"))
	expect(t, statements, false, push(web, "ec2-user"), there.command(web, "AWS-RunShellScript"))
	ownSessionsOnly(t, there, statements)
	if strings.Contains(document, "111122223333") || strings.Contains(document, "arn:aws:") {
		t.Errorf("the example's account or partition remains: %s", document)
	}
}
