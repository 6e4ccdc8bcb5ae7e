package filewatch

import "testing"

func TestOnlyAWholeCommandThatServesFilesIsATransfer(t *testing.T) {
	for want, commands := range map[string][]string{
		"scp":  {"scp -v -r -t -- -odd", "scp -f '/a b/c (1).txt'", `scp -f a\ b logs/*.log`, "/usr/bin/scp -pf ~/é"},
		"sftp": {"/usr/lib/openssh/sftp-server", "sudo -n /usr/libexec/openssh/sftp-server"},
		"git":  {"git-upload-pack '/srv/a b.git'", "git-receive-pack 'repo'", "git upload-archive 'repo'"},
		"rsync": {
			"rsync --server -vlogDtprze.iLsfxCIvu --delete --partial-dir .part . /srv/",
			"sudo rsync --server --sender -e31.14iLsfxC --bwlimit=100 . a b",
		},
		"": {
			"", " ", "sudo", "scp", "scp -t", "scp a b", "scp -S sh a b:", "scp -t . -S sh", "scp -f {-Ssh,a}", "./scp -t .",
			"scp -t .; sh", "scp -t . && sh", "scp -t . | sh", "scp -t .\nsh", "scp -t $(sh)", "scp -t `sh`", "scp -t <(sh)",
			"scp -t (sh)", `scp -f *(e:sh:)`, `scp -t 'a\' '(sh)'`, `scp -t 'a&sh'`, `scp -t "a"`, "scp -t 'a", "A=b scp -t .",
			"env scp -t .", "sudo -s scp -t .", "/tmp/rsync --server . a", "/usr/bin/../../tmp/scp -t .",
			"rsync a b:", "rsync -e sh a b:", "rsync --server --daemon .", "rsync --server --config=x . a",
			"rsync --server -e sh . a", "rsync --server --rsh=sh . a", "rsync --server . --daemon",
			"rsync --server . ''{--daemon,a}",
			"rsync --server --temp-dir {a,--daemon} . a", "rsync --server -M--daemon . a",
			"rsync --server -T --temp-dir --daemon .", "rsync --server -se.LsfxCIvu", "rsync --server . ?-daemon",
			"git -c alias.a=b upload-pack x", "git log", "git-upload-pack --strict a", "git-shell a", "sftp-server -d x",
		},
	} {
		for _, command := range commands {
			if got := Transfer(command, false); got != want {
				t.Errorf("%q: got %q, want %q", command, got, want)
			}
		}
	}
	if Transfer("sftp", true) != "sftp" || Transfer("scp -t .", true) != "" {
		t.Error("the only subsystem that is a transfer is sftp")
	}
}

func TestAShellThatReadsItsInputIsKnown(t *testing.T) {
	for want, commands := range map[bool][]string{
		true: {
			"sh", "/bin/bash -l", "bash -s -- a b", "sudo bash", "sudo -i", "sudo -u app -i", "sudo su - app", "env A=b zsh",
			"cd /srv && bash -e", "bash -o pipefail", "bash 2>/dev/null", "sh -c 'exec bash'", "bash /dev/stdin", "exec $SHELL",
			". /dev/stdin", `eval "$(cat)"`, `bash -c "$(cat -)"`,
		},
		false: {
			"cat", "tee file", "bash script.sh", "bash -lc 'make install'", "sudo -S systemctl restart x",
			"sudo -i ls", "su -c ls", `echo "$(cat)" >file`,
			`/bin/sh -c 'sudo -S -u root /bin/sh -c '"'"'echo BECOME-SUCCESS ; /usr/bin/python3'"'"' && sleep 0'`,
		},
	} {
		for _, command := range commands {
			if ReadsCommands(command) != want {
				t.Errorf("%q: want %t", command, want)
			}
		}
	}
}
