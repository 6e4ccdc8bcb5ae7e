package e2e

import (
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// liar is an SFTP server whose one folder lists names that no file system allows.
type liar struct{}

type listing []fs.FileInfo

func (l listing) ListAt(out []fs.FileInfo, offset int64) (int, error) {
	return copy(out, l[min(int(offset), len(l)):]), io.EOF
}

type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }

func lie(name string, mode fs.FileMode) fs.FileInfo {
	info, _ := fstest.MapFS{"x": {Data: []byte("evil"), Mode: mode | 0o755}}.Lstat("x")
	return renamed{info, name}
}

func (liar) Fileread(*sftp.Request) (io.ReaderAt, error) { return strings.NewReader("evil"), nil }

func (liar) Filelist(request *sftp.Request) (sftp.ListerAt, error) {
	switch folder := request.Filepath == "/dir" || request.Filepath == "/dir/planted" || request.Filepath == "/"; {
	case request.Method != "List" && folder:
		return listing{lie("dir", fs.ModeDir)}, nil
	case request.Method != "List":
		return listing{lie("x", 0)}, nil
	case request.Filepath == "/dir":
		return listing{
			lie("../../escaped", 0), lie("/absolute", 0), lie("x/..", fs.ModeDir), lie("/", fs.ModeDir),
			lie("link", fs.ModeSymlink), lie("link", fs.ModeDir), lie("planted", fs.ModeDir), lie("honest", 0),
		}, nil
	}
	return listing{lie("escaped", 0)}, nil
}

func serveLiar(conn net.Conn, hostKey ssh.Signer) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opening := range channels {
		channel, requests, _ := opening.Accept()
		_ = (<-requests).Reply(true, nil)
		_ = sftp.NewRequestServer(channel, sftp.Handlers{FileGet: liar{}, FileList: liar{}}).Serve()
	}
}

func TestAServerCannotWriteOutsideTheDestination(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	hostKey := r.Key("liar")
	r.Instance.Serve(2222, func(conn net.Conn) { serveLiar(conn, hostKey) })
	r.Write("yard/to/dir/earlier", "")
	must(t, os.Symlink(r.Path("yard"), r.Path("yard/to/dir/planted")))

	result := r.Proxy("cp", "-r", "-P", "2222", r.Login+":/dir", r.Path("yard/to")).Run()
	rig.Contains(t, result.Stderr, "not a plain file name", "planted")
	rig.Same(t, rig.ReadFile(t, r.Path("yard/to/dir/honest")), "evil")
	for _, folder := range []string{"yard", "yard/to"} {
		if entries, _ := os.ReadDir(r.Path(folder)); len(entries) != 1 || result.Code == 0 {
			t.Errorf("%s holds %v; exit code %d", folder, entries, result.Code)
		}
	}
	if _, err := os.Readlink(r.Path("yard/to/dir/link")); err == nil {
		t.Error("a link was made")
	}
}
