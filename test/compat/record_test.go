package compat

import (
	"compress/gzip"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

var (
	firstRelease  = flag.String("2e97c20", "", "rewrite that release's testdata, from its build in this `folder`")
	secondRelease = flag.String("9dc4497", "", "likewise")
)

// TestRecord is the method by which testdata was made.
func TestRecord(t *testing.T) {
	for name, part := range map[string]struct {
		release *string
		record  func(*testing.T, machine)
	}{
		"pins":     {firstRelease, recordPins},
		"setup":    {firstRelease, recordSetup},
		"gateway":  {firstRelease, recordGateway},
		"upload":   {firstRelease, func(_ *testing.T, m machine) { recordCopy(m, "upload") }},
		"download": {firstRelease, func(_ *testing.T, m machine) { recordCopy(m, "download") }},
		"commands": {secondRelease, recordCommands},
		"store":    {secondRelease, recordStore},
	} {
		t.Run(name, func(t *testing.T) {
			if *part.release == "" {
				t.Skip("the release's folder is not given")
			}
			part.record(t, newMachine(t, filepath.Join(*part.release, "bin")))
		})
	}
}

// recordCommands keeps the commands and flags that the release's manual names.
func recordCommands(t *testing.T, m machine) {
	manual := rig.ReadFile(t, *secondRelease+"/README.md")
	eachFile(t, *secondRelease+"/docs", func(name string) { manual += rig.ReadFile(t, *secondRelease+"/docs/"+name) })
	shown := slices.DeleteFunc(commandsAndFlags(m.Rig, m.bin), func(line string) bool {
		return !strings.Contains(manual, regexp.MustCompile(`\B-\w\b|--[\w-]+|\S+$`).FindString(line))
	})
	rig.WriteFile(t, "testdata/commands.txt", strings.Join(shown, "\n")+"\n")
	checkVariables(m.Rig, m.bin)
}

func recordPins(_ *testing.T, m machine) {
	m.login().OK()
	save(m.Rig, m.StateDir+"/pins", "pins")
}

func recordSetup(_ *testing.T, m machine) {
	program := m.installed()
	config := m.Write("ssh/config", m.Isolation())
	m.Command(program, "setup", "--ssh-config", config, "--reason=plain").OK()
	m.Command(program, "setup", "--ssh-config", config, "--reason=suffixed", "--suffix=prod", "--region=us-east-1").OK()
	save(m.Rig, m.Path("ssh"), "setup")
}

func recordGateway(t *testing.T, m machine) {
	g := m.gateway()
	loginThrough(g).OK()
	g.Signal(syscall.SIGTERM)
	g.Wait()
	save(m.Rig, m.Path("gateway"), "gateway/state")
	key, err := ssh.ParsePrivateKey([]byte(rig.ReadFile(t, m.Path("gateway/host_key"))))
	must(t, err)
	rig.WriteFile(t, "testdata/gateway/host_key.pub", rig.KeyLine(key.PublicKey())+"\n")

	rig.WriteFile(t, "testdata/gateway/example.yaml", rig.ReadFile(t, *firstRelease+"/examples/gateway.yaml"))
	rig.WriteFile(t, "testdata/gateway/example.txt", m.checkExample())
}

func recordCopy(m machine, direction string) {
	c := m.prepareCopy(direction)
	c.command.Start()
	rig.Await(m.T, "the copy to be under way", func() bool { return m.moved() > interruptedAt })
	c.command.Signal(syscall.SIGINT)
	c.command.Fails("interrupted")
	rig.WriteFile(m.T, "testdata/"+direction+"/record.json", rig.ReadFile(m.T, c.record))
	save(m.Rig, c.to, direction+"/to")
}

// save is the opposite of restore.
func save(r *rig.Rig, folder, recorded string) {
	must(r.T, os.RemoveAll(filepath.Join("testdata", recorded)))
	eachFile(r.T, folder, func(name string) {
		content := strings.ReplaceAll(rig.ReadFile(r.T, filepath.Join(folder, name)), r.Dir, rigPlaceholder)
		if filepath.Ext(name) == ".partial" {
			name += ".gz"
			content = compress(r.T, content)
		}
		rig.WriteFile(r.T, filepath.Join("testdata", recorded, name), content)
	})
}

func compress(t testing.TB, content string) string {
	var packed strings.Builder
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, content)
	must(t, err)
	must(t, writer.Close())
	return packed.String()
}
