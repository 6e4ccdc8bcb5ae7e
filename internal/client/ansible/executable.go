package ansible

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// executableFor returns the program that Ansible would run for a tool, if the inventory named none.
func executableFor(tool string) (string, error) {
	config, err := ansibleConfig()
	if err != nil {
		return "", err
	}
	setting := tool + "_executable"
	chosen := cmp.Or(os.Getenv("ANSIBLE_"+strings.ToUpper(setting)), settingIn(config, "ssh_connection", setting))
	if chosen == "" || IsLink(chosen) {
		return tool, nil
	}
	return chosen, nil
}

// statesPipelining reports whether Ansible's own settings choose it, which a variable of ours would outrank.
func statesPipelining() (bool, error) {
	config, err := ansibleConfig()
	stated := os.Getenv("ANSIBLE_PIPELINING") + os.Getenv("ANSIBLE_SSH_PIPELINING")
	for _, section := range []string{"defaults", "connection", "ssh_connection"} {
		stated += settingIn(config, section, "pipelining")
	}
	return stated != "", err
}

const maxConfigSize = 1 << 20

// ansibleConfig returns the text of the first ansible.cfg in Ansible's order of search.
func ansibleConfig() (string, error) {
	var paths []string
	if stated := os.Getenv("ANSIBLE_CONFIG"); stated != "" {
		paths = append(paths, stated, filepath.Join(stated, "ansible.cfg"))
	}
	// Ansible distrusts a folder that anyone can write.
	if here, err := os.Stat("."); err == nil && here.Mode()&0o002 == 0 {
		paths = append(paths, "ansible.cfg")
	}
	for _, path := range append(paths, "~/.ansible.cfg", "/etc/ansible/ansible.cfg") {
		if rest, found := strings.CutPrefix(path, "~/"); found {
			path = os.Getenv("HOME") + "/" + rest
		}
		if text, err := bounded.ReadFile(path, maxConfigSize); err == nil || errors.Is(err, bounded.ErrTooLarge) {
			return string(text), err
		}
	}
	return "", nil
}

func settingIn(config, section, name string) string {
	inSection := false
	for line := range strings.Lines(config) {
		line, _, _ = strings.Cut(line, " ;")
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inSection = strings.HasPrefix(line, "["+section+"]")
		} else if at := strings.IndexAny(line, "=:"); inSection && at > 0 &&
			strings.EqualFold(strings.TrimSpace(line[:at]), name) {
			return strings.Trim(line[at+1:], " \t\"'")
		}
	}
	return ""
}
