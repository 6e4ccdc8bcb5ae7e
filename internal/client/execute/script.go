package execute

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const maxScriptSize = 16 << 20

// A script is a local file to upload and run. It is given to its interpreter, so a disk that is mounted noexec will do.
type script struct {
	name        string
	content     []byte
	interpreter []string
	arguments   []string
}

func readScript(file string, arguments []string) (*script, error) {
	refuse := func(problem, fix string) (*script, error) {
		return nil, &hint.Error{Problem: "nothing was run: " + problem, Hint: fix}
	}
	content, err := bounded.ReadText(file, maxScriptSize)
	if err != nil {
		return refuse(err.Error(), "Give --script a file on this machine.")
	}
	first, _, _ := bytes.Cut(content, []byte("\n"))
	text, _, _ := bytes.Cut(content, []byte{0}) // An installer has an archive after its text.
	switch {
	case len(bytes.TrimSpace(content)) == 0:
		return refuse(file+" is empty", "Give --script a file that holds a script.")
	case bytes.IndexByte(first, 0) >= 0:
		return refuse(file+" is not a script", "Save it as UTF-8. Send a program with `ssm-proxy cp --each`.")
	case bytes.Contains(text, []byte("\r\n")), bytes.IndexByte(first, '\r') >= 0:
		return refuse(file+" has CR in its line endings, which a shell takes for a part of each line", "Save it with LF.")
	}
	s := &script{name: "script", content: content, interpreter: []string{"/bin/sh"}, arguments: arguments}
	if name := filepath.Base(file); safetext.IsPlainWord(name) && name != launcherName {
		s.name = name
	}
	// As for Linux, all that follows the interpreter is one argument.
	if line, found := strings.CutPrefix(string(first), "#!"); found && strings.TrimSpace(line) != "" {
		program := strings.Fields(line)[0]
		s.interpreter = []string{program}
		if _, rest, _ := strings.Cut(line, program); strings.TrimSpace(rest) != "" {
			s.interpreter = append(s.interpreter, strings.TrimSpace(rest))
		}
	}
	return s, nil
}

func checkCanRunScripts(machines []target.Target) error {
	for _, t := range machines {
		if t.Platform == "windows" {
			return &hint.Error{
				Problem: fmt.Sprintf("nothing was run: --script needs /bin/sh, and %s runs Windows", t.ID),
				Hint:    "Leave it out, or send the script with `ssm-proxy cp --each` and then run it with exec.",
			}
		}
	}
	return nil
}

const launcherName = ".launch"

// launcher runs the script and removes its folder, even after a signal or a lost connection.
// It also keeps the arguments from the user's own shell, and from sshd's log.
func (s *script) launcher(dir string) []byte {
	var words []string
	for _, word := range slices.Concat(s.interpreter, []string{path.Join(dir, s.name)}, s.arguments) {
		words = append(words, safetext.QuoteShell(word))
	}
	return fmt.Appendf(nil,
		"trap : HUP INT PIPE TERM\n%s\nstatus=$?\nrm -rf %s || [ $status != 0 ] || status=1\nexit $status\n",
		strings.Join(words, " "), safetext.QuoteShell(dir))
}

// upload puts the script in a private folder, which it returns even if it then fails.
func (s *script) upload(client *ssh.Client) (dir, command string, err error) {
	err = overSFTP(client, func(files *sftp.Client) error {
		if dir, err = makePrivateDir(files); err != nil {
			return err
		}
		if err := writeNew(files, path.Join(dir, s.name), s.content); err != nil {
			return err
		}
		return writeNew(files, path.Join(dir, launcherName), s.launcher(dir))
	})
	if err != nil {
		return dir, "", &hint.Error{
			Problem: "cannot upload the script: " + safetext.Printable(err.Error()),
			Hint:    "Check that sshd has its sftp subsystem, and that the user's home or /tmp has room.",
		}
	}
	return dir, "/bin/sh " + safetext.QuoteShell(path.Join(dir, launcherName)), nil
}

// removeScript is for when the launcher may not have run to its end.
func removeScript(client *ssh.Client, dir string) {
	_ = overSFTP(client, func(files *sftp.Client) error { return files.RemoveAll(dir) }) // It has most often gone.
}

// overSFTP waits for its channel to close, since a hardened sshd allows only one at a time.
func overSFTP(client *ssh.Client, use func(*sftp.Client) error) error {
	channel, requests, err := client.OpenChannel("session", nil)
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		ssh.DiscardRequests(requests)
	}()
	go func() { _, _ = io.Copy(io.Discard, channel.Stderr()) }()
	defer func() {
		_ = channel.Close()
		<-closed
	}()
	accepted, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"sftp"}))
	if !accepted {
		return cmp.Or(err, errors.New("sshd refused SFTP"))
	}
	files, err := sftp.NewClientPipe(channel, channel, sftp.UseConcurrentWrites(true))
	if err != nil {
		return err
	}
	return use(files)
}

// makePrivateDir uses /tmp if the home folder cannot be written.
func makePrivateDir(files *sftp.Client) (dir string, err error) {
	home, _ := files.Getwd()
	for _, parent := range []string{cmp.Or(home, "/tmp"), "/tmp"} {
		dir = path.Join(parent, ".ssm-proxy-"+rand.Text())
		if err = files.Mkdir(dir); err == nil {
			return dir, files.Chmod(dir, 0o700)
		}
	}
	return "", err
}

func writeNew(files *sftp.Client, name string, content []byte) error {
	file, err := files.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}
