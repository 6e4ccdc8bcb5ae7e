package deploy

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/iam"
)

// actions are IAM's names for operations, such as ssm:StartSession.
type actions map[string]bool

func TestUserPoliciesMatchTheCalls(t *testing.T) {
	calls := needed(t, "./cmd/ssm-proxy")
	delete(calls, "sts:AssumeRole") // a profile's role is how its user comes by these policies
	calls["rds-db:connect"] = true  // the database checks it, when it is shown a token
	sameActions(t, allowedByFiles(t, "user*.json"), calls)
}

func TestGatewayPoliciesMatchTheCalls(t *testing.T) {
	policies := allowedByFiles(t, "gateway*.json", "user-run-command.json", "user-endpoint.json")
	calls := needed(t, "./cmd/ssm-gatewayd")
	// The gateway shares packages that know containers, databases, clusters and default users, and asks for none.
	delete(calls, "eks:DescribeCluster")
	delete(calls, "ec2:DescribeImages")
	delete(calls, "ssm:ListTagsForResource")
	maps.DeleteFunc(calls, func(action string, _ bool) bool {
		return strings.HasPrefix(action, "ecs:") || strings.HasPrefix(action, "rds:")
	})
	sameActions(t, policies, calls)
}

func sameActions(t *testing.T, allowed, needed actions) {
	t.Helper()
	for action := range needed {
		if !allowed[action] {
			t.Errorf("%s is needed but not allowed", action)
		}
	}
	for action := range allowed {
		if !needed[action] {
			t.Errorf("%s is allowed but not needed", action)
		}
	}
}

func allowedByFiles(t *testing.T, patterns ...string) actions {
	t.Helper()
	all := actions{}
	for _, pattern := range patterns {
		files, err := filepath.Glob(filepath.Join(root, "deploy", "iam", pattern))
		must(t, err)
		for _, file := range files {
			content, err := os.ReadFile(file)
			must(t, err)
			maps.Copy(all, allowed(t, string(content)))
		}
	}
	return all
}

func allowed(t *testing.T, document string) actions {
	t.Helper()
	all := actions{}
	for _, statement := range iam.Parse(t, document) {
		for _, name := range statement.Action {
			all[name] = true
		}
	}
	return all
}

// needed derives what a program needs from its source.
func needed(t *testing.T, program string) actions {
	t.Helper()
	calls, starts := actions{}, false
	for _, name := range sources(t, program) {
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.SkipObjectResolution)
		must(t, err)
		maps.Copy(calls, callsIn(file))
		if strings.Contains(read(t, name), `"/openTunnel"`) {
			calls["ec2-instance-connect:OpenTunnel"] = true // a websocket, not a call through the SDK
		}
		// A recording's Start is a time.
		starts = starts || setsStart(file) && path.Dir(name) != "internal/gateway/recording"
	}
	if calls["s3:ListObjectsV2"] {
		delete(calls, "s3:ListObjectsV2")
		calls["s3:ListBucket"] = true // IAM's name for it
	}
	if !starts {
		delete(calls, "ec2:StartInstances") // A dialer calls it only if its Start is set.
	}
	// Sign-in is how a user comes by credentials, so these policies have no say in it.
	maps.DeleteFunc(calls, func(action string, _ bool) bool {
		service, _, _ := strings.Cut(action, ":")
		return service == "sso" || service == "ssooidc" || service == "signin"
	})
	delete(calls, "sts:GetCallerIdentity")      // needs no permission
	calls["ssmmessages:OpenDataChannel"] = true // a websocket, not a call through the SDK
	return calls
}

func callsIn(file *ast.File) actions {
	services := map[string]string{} // an import's name to IAM's prefix
	for _, spec := range file.Imports {
		dir, service := path.Split(strings.Trim(spec.Path.Value, `"`))
		if dir == "github.com/aws/aws-sdk-go-v2/service/" {
			name := service
			if spec.Name != nil {
				name = spec.Name.Name
			}
			services[name] = strings.Replace(service, "ec2instanceconnect", "ec2-instance-connect", 1)
		}
	}
	calls := actions{}
	for n := range ast.Preorder(file) {
		pkg, name := selection(n)
		if operation, ok := strings.CutSuffix(name, "Input"); ok && services[pkg] != "" {
			calls[services[pkg]+":"+operation] = true
		} else if pkg == "stscreds" && name == "NewAssumeRoleProvider" {
			calls["sts:AssumeRole"] = true
		}
		// A call with a nil input names no type: sts.NewFromConfig(c).Operation(ctx, nil).
		if method, ok := n.(*ast.SelectorExpr); ok && name != "Options" {
			if client, ok := method.X.(*ast.CallExpr); ok {
				if pkg, function := selection(client.Fun); services[pkg] != "" && function == "NewFromConfig" {
					calls[services[pkg]+":"+name] = true
				}
			}
		}
	}
	return calls
}

// setsStart goes by the field's name alone, so it errs towards yes.
func setsStart(file *ast.File) bool {
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.KeyValueExpr:
			if key, ok := n.Key.(*ast.Ident); ok && key.Name == "Start" {
				return true
			}
		case *ast.AssignStmt:
			if value, ok := n.Rhs[0].(*ast.Ident); ok && value.Name == "false" {
				continue
			}
			for _, target := range n.Lhs {
				if _, field := selection(target); field == "Start" {
					return true
				}
			}
		}
	}
	return false
}

// selection splits a.b. It leaves a empty if that is more than a name.
func selection(n ast.Node) (a, b string) {
	selector, ok := n.(*ast.SelectorExpr)
	if !ok {
		return "", ""
	}
	if name, ok := selector.X.(*ast.Ident); ok {
		a = name.Name
	}
	return a, selector.Sel.Name
}
