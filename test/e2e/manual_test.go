package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var web01 = sandbox.InstanceSpec{ID: "i-0123456789abcdef0", Name: "web-01"}

func readerWith(t *testing.T, instances ...sandbox.InstanceSpec) *reader {
	return newReader(quick(t, sandbox.Options{Instances: instances}))
}

// useOnlyProfiles takes away the variables that would win over the page's profiles.
func (r *reader) useOnlyProfiles() {
	for _, name := range sandbox.FleetOverrides {
		r.Setenv(name, "")
	}
}

// keyAhead makes a key that the gateway's configuration has to hold, and returns its public half.
// The page's own ssh-keygen is then pointed at a spare file.
func (r *reader) keyAhead(name string) string {
	line := rig.KeyLine(r.Key(name).PublicKey())
	r.Write(name+".pub", line+"\n")
	return line
}

func TestTheFirstLoginTutorial(t *testing.T) {
	r := readerWith(t, web01)
	r.useOnlyProfiles()
	r.substitute("YOUR-KEY-ID", sandbox.AccessKeyID)
	r.substitute("YOUR-SECRET", sandbox.SecretAccessKey)
	r.follow("docs/start.md")
	rig.Same(t, rig.ReadFile(t, r.RemotePath("note.txt")), "hello\n")
	rig.Lacks(t, rig.ReadFile(t, r.home+"/.ssh/config"), "ssm-proxy")
}

func TestTheAccountsTutorial(t *testing.T) {
	staging := sandbox.InstanceSpec{
		ID: "i-0fedcba9876543210", Name: "web-01", Account: rig.AccountOf("staging"), Region: "eu-west-1",
	}
	r := readerWith(t, web01, staging)
	r.useOnlyProfiles()
	r.substitute("https://corp.awsapps.com/start", sandbox.StartURL)
	browser := fmt.Sprintf(`'%s' -sL "$1" >/dev/null 2>&1 &`, tools.Need(t, "curl"))
	r.Setenv("BROWSER", r.Script("browser", browser))
	r.follow("docs/accounts.md")
	rig.Same(t, rig.ReadFile(t, r.RemotePath("where.txt")), "prod\n")
}

func TestTheGatewayTutorial(t *testing.T) {
	r := readerWith(t, web01)
	r.substitute("0.0.0.0:2222", "127.0.0.1:0")
	r.substitute("ssh-ed25519 AAAA… ann", rig.KeyLine(r.Key("ann-key").PublicKey()))
	r.substitute("ssh-ed25519 AAAA… me", r.keyAhead("my-key"))
	r.substitute("-f my-key", "-f spare")
	r.follow("docs/gateway.md")
	rig.Contains(t, rig.ReadFile(t, r.Path("audit.jsonl")), `"user":"me"`, `"user":"ann"`)
}

func TestThePageForAColleague(t *testing.T) {
	r := readerWith(t, web01)
	r.substitute("ssh-keygen -t ed25519 -f ~/.ssh/gateway", "ssh-keygen -t ed25519 -f ~/.ssh/spare -N ''")
	r.serve(fmt.Sprintf(`
users: {ann: {keys: [%q]}}
rules: [{name: web, users: [ann], targets: {tags: {Name: "web-*"}}, login: {as: [ec2-user]}}]`,
		r.keyAhead("home/.ssh/gateway")))
	r.Setenv("AWS_ACCESS_KEY_ID", "")
	r.follow("docs/gateway-users.md")
	rig.Same(t, rig.ReadFile(t, r.RemotePath("note.txt")), "hello\n")
}

func TestTheRecipes(t *testing.T) {
	r := readerWith(t, web01)
	for _, program := range []string{"git", "plink", "puttygen", "python-paramiko"} {
		tools.Need(t, program)
	}
	r.Write("home/.gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")
	r.substitute("python3 ", "python-paramiko ")
	// These flags stand for the answers that a person would type.
	r.substitute("-o putty.ppk", "-o putty.ppk --new-passphrase /dev/null")
	plink := "plink -batch "
	for _, key := range r.Instance.HostKeys() {
		plink += "-hostkey " + ssh.FingerprintSHA256(key) + " "
	}
	r.substitute("plink ", plink)
	r.follow("docs/tools.md")
}
