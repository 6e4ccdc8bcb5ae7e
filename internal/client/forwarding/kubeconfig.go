package forwarding

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/token"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// writeKubeconfig leaves the file alone unless the cluster has changed, since kubectl saves a namespace in it.
func (f *Forward) writeKubeconfig(ctx context.Context, scope target.Scope, cluster resolve.Cluster) error {
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	scope = f.Via.Env.ScopeToRecord(ctx, scope)
	arguments := []string{"token", resolve.ClusterPrefix + f.Spec.Cluster, "--region=" + scope.Region}
	if scope.Profile != "" {
		arguments = append(arguments, "--profile="+scope.Profile)
	}
	type object = map[string]any
	name := f.Spec.Cluster
	content, err := json.MarshalIndent(object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"contexts": []object{{"name": name, "context": object{"cluster": name, "user": name}}},
		"clusters": []object{{"name": name, "cluster": object{
			"server": "https://" + f.localAddress().String(), "tls-server-name": cluster.Host,
			"certificate-authority-data": cluster.CA,
		}}},
		"users": []object{{"name": name, "user": object{
			"exec": object{"apiVersion": token.ExecAPI, "command": program, "args": arguments},
		}}},
	}, "", "  ")
	if written := f.kubeconfigText.Load(); err != nil || written != nil && *written == string(content) {
		return err
	}
	if err = os.MkdirAll(filepath.Dir(f.kubeconfig), 0o700); err == nil {
		err = statedir.WriteFile(f.kubeconfig, content, statedir.WriteOptions{})
	}
	if err != nil {
		return &hint.Error{
			Problem: fmt.Sprintf("cannot write a kubeconfig: %v", err),
			Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
		}
	}
	f.kubeconfigText.Store(new(string(content)))
	return nil
}
