package ansible

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
)

// fatalInventory makes a loop of groups, which is fatal to Ansible because it is found after all sources are read.
const fatalInventory = `{"ssm_proxy_inventory_failed": {"children": ["all"]}, "_meta": {"hostvars": {}}}` + "\n"

// StopCaller makes a failed inventory fail the Ansible that started us, and reports whether there is one. The caller
// must then exit with 0: by default, Ansible only warns of a script that fails, and goes on without its hosts.
func StopCaller(out io.Writer) bool {
	if parent := process.ParentArguments(); !isAnsible(parent) {
		return false
	}
	_, err := io.WriteString(out, fatalInventory)
	return err == nil
}

var ansibleCommands = []string{"ansible", "ansible-playbook", "ansible-inventory", "ansible-console"}

// isAnsible allows for Python and its options before the command's name.
func isAnsible(arguments []string) bool {
	for _, argument := range arguments {
		name := filepath.Base(argument)
		if !strings.HasPrefix(strings.ToLower(name), "python") && !strings.HasPrefix(argument, "-") {
			return slices.Contains(ansibleCommands, name)
		}
	}
	return false
}
