package compat

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/wsstream"
)

// These are the names that the releases' library.md and examples show. The compiler holds each to its type.
var (
	dialer = &proxy.Dialer{Config: aws.Config{}}

	_ func(context.Context, string, proxy.SSHOptions) (*ssh.Client, error) = dialer.DialSSH
	_ func(context.Context, string, string) (net.Conn, error)              = dialer.DialContext
	_ func(context.Context, string, string) (net.Conn, error)              = dialer.DialBehind
	_ func(context.Context, string, int) (*proxy.Conn, error)              = dialer.Dial
	_ func(context.Context) ([]proxy.Instance, error)                      = proxy.Directory{Config: aws.Config{}}.List
	_ func(*proxy.Conn) string                                             = (*proxy.Conn).SessionID

	_ = proxy.SSHOptions{User: ""}
	_ = []net.Conn{&proxy.Conn{}, &wsstream.Conn{}}
	_ = []string{proxy.Instance{}.Name, proxy.Instance{}.State}
	_ = func(err error) []string { return []string{proxy.Explain(err).Problem, proxy.Explain(err).Hint} }
	_ = []error{
		proxy.ErrNotFound, proxy.ErrAmbiguous, proxy.ErrDenied, proxy.ErrSessionGone, sshkeys.ErrHostKeyMismatch,
		wsstream.ErrRefused, wsstream.ErrIncomplete, wsstream.ErrCannotResume, wsstream.ErrSessionGone,
	}

	_ = func() (ssh.Signer, error) { return sshkeys.NewSigner(sshkeys.Ed25519) }

	_ func(context.Context, string, string, ssh.PublicKey) error = sshkeys.InstanceConnect{Config: aws.Config{}}.Push
	_ func(string, ssh.PublicKey, []ssh.PublicKey) error         = sshkeys.Pins{Dir: ""}.Verify

	_ func(context.Context, wsstream.Ticket, wsstream.Config) (*wsstream.Conn, error) = wsstream.Dial

	_ = wsstream.Config{
		Sign:      func(*http.Request) error { return nil },
		Resume:    func(context.Context) (wsstream.Ticket, error) { return wsstream.Ticket{URL: "", Token: ""}, nil },
		Terminate: func(context.Context) error { return nil },
	}
)

// An exported name is a promise, so it must be one that the manual or an example makes.
func TestTheManualShowsEveryExportedName(t *testing.T) {
	for _, pkg := range []string{"proxy", "sshkeys", "wsstream"} {
		shown := rig.ReadFile(t, rig.RepoPath("docs/library.md")) + rig.ReadFile(t, rig.RepoPath(pkg+"/example_test.go"))
		paths, err := filepath.Glob(rig.RepoPath(pkg + "/*.go"))
		must(t, err)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			must(t, err)
			if strings.HasSuffix(path, "_test.go") || !ast.FileExports(file) {
				continue
			}
			for _, name := range declaredNames(file) {
				if name.IsExported() && !regexp.MustCompile(`[.\x60{\t]`+name.Name+`\b`).MatchString(shown) {
					t.Errorf("%s exports %s", pkg, name)
				}
			}
		}
	}
}

func declaredNames(file *ast.File) (names []*ast.Ident) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			names = append(names, node.Name)
			return false
		case *ast.TypeSpec:
			names = append(names, node.Name)
		case *ast.ValueSpec:
			names = append(names, node.Names...)
		case *ast.Field:
			names = append(names, node.Names...)
		}
		return true
	})
	return names
}
