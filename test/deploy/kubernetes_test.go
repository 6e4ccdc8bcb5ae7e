package deploy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// node is part of a manifest. What is missing is nil.
type node struct{ value any }

func (n node) at(keys ...string) node {
	for _, key := range keys {
		fields, _ := n.value.(map[string]any)
		n = node{fields[key]}
	}
	return n
}

// with returns the item of a list that has a field, equal to want if that is not empty.
func (n node) with(t *testing.T, key, want string) node {
	t.Helper()
	items, _ := n.value.([]any)
	for _, item := range items {
		if field := (node{item}).at(key); field.value != nil && (want == "" || field.String() == want) {
			return node{item}
		}
	}
	t.Fatalf("no item has %s %s in %s", key, want, n)
	return node{}
}

func (n node) String() string { return fmt.Sprint(n.value) }

// kustomize returns the list of a folder's manifests.
func kustomize(t *testing.T, dir string) node {
	t.Helper()
	var manifests []any
	decoder := yaml.NewDecoder(strings.NewReader(output(t, tool(t, "kustomize", "build", dir))))
	for {
		var manifest any
		err := decoder.Decode(&manifest)
		if errors.Is(err, io.EOF) {
			return node{manifests}
		}
		must(t, err)
		manifests = append(manifests, manifest)
	}
}

func TestKubernetes(t *testing.T) {
	manifests := kustomize(t, "deploy/kubernetes")
	checkManifests(t, manifests)
	check(t, manifests.with(t, "kind", "ConfigMap").at("data", "gateway.yaml").String(), "/etc/ssm-gatewayd")
	for _, kind := range []string{"Deployment", "Service"} {
		same(t, "a console in the "+kind, strings.Contains(manifests.with(t, "kind", kind).String(), "console"), false)
	}
}

func TestKubernetesConsole(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "deploy/kubernetes"))))
	for name, key := range map[string]string{"kustomization.yaml": "components", "gateway.yaml": "console"} {
		text := read(t, "deploy/kubernetes/"+name)
		commented := find(t, text, `^(# `+key+`:.*\n(?:#  .*\n)*)`)
		write(t, dir, name, strings.Replace(text, commented, strings.ReplaceAll(commented, "# ", ""), 1))
	}
	manifests := kustomize(t, dir)
	checkManifests(t, manifests)

	text := manifests.with(t, "kind", "ConfigMap").at("data", "gateway.yaml").String()
	console := parse(t, text).Console
	pod := manifests.with(t, "kind", "Deployment").at("spec", "template", "spec")
	container := pod.at("containers").with(t, "name", "gateway")
	exposed := manifests.with(t, "kind", "Service").at("spec", "ports").with(t, "port", "443")
	port := container.at("ports").with(t, "name", exposed.at("targetPort").String()).at("containerPort")
	same(t, "port", port.String(), portOf(console.Listen))
	same(t, "a URL for port 443", console.URL, "https://gateway.example.com")

	secretDir := path.Dir(console.TLSCertificate)
	mount := container.at("volumeMounts").with(t, "mountPath", secretDir)
	same(t, "a subPath, which renewals do not reach", mount.at("subPath").value, nil)
	same(t, "secret", pod.at("volumes").with(t, "name", mount.at("name").String()).at("secret", "secretName").String(),
		find(t, read(t, "docs/gateway-operations.md"), `create secret tls (\S+)`))
	find(t, check(t, text, "/etc/ssm-gatewayd", secretDir), `(use the web console)`)
}

// checkManifests holds what is true with the console and without.
func checkManifests(t *testing.T, manifests node) {
	kind := func(name string) node { return manifests.with(t, "kind", name) }
	name := func(of string) string { return kind(of).at("metadata", "name").String() }
	is := func(what string, got node, want string) {
		t.Helper()
		same(t, what, got.String(), want)
	}
	deployment, service := kind("Deployment").at("spec"), kind("Service")
	pod := deployment.at("template", "spec")
	container := pod.at("containers").with(t, "name", "gateway")
	port := func(named node) node {
		return container.at("ports").with(t, "name", named.String()).at("containerPort")
	}
	volumeAt := func(dir string) node {
		return pod.at("volumes").with(t, "name", container.at("volumeMounts").with(t, "mountPath", dir).at("name").String())
	}

	configPath := defaultConfigPath(t)
	config := parse(t, kind("ConfigMap").at("data", path.Base(configPath)).String())
	configSource := volumeAt(path.Dir(configPath)).at("projected", "sources").with(t, "configMap", "")
	is("configuration", configSource.at("configMap", "name"), name("ConfigMap"))
	volumeAt(path.Dir(config.HostKey[0])).at("projected", "sources").with(t, "secret", "").
		at("secret", "items").with(t, "path", path.Base(config.HostKey[0]))
	same(t, "a name that an edit does not change", name("ConfigMap"), "ssm-gatewayd")
	is("state", volumeAt(config.StateDir).at("emptyDir"), "map[]")
	granted := find(t, read(t, "deploy/iam/gateway-store.json"), `arn:aws:s3:::(.+)/\*`)
	same(t, "store", config.Store.Bucket+"/"+config.Store.Prefix, granted)
	is("temporary files", volumeAt("/tmp").at("emptyDir"), "map[]")
	same(t, "audit log", config.AuditLog, "-")
	resources := container.at("resources")
	memory := fmt.Sprintf("%dGi", config.Limits.Memory>>30)
	is("memory requested", resources.at("requests", "memory"), memory)
	is("memory limit", resources.at("limits", "memory"), memory)
	diskGiB, _ := strconv.Atoi(find(t, resources.at("requests", "ephemeral-storage").String(), `^(\d+)Gi$`))
	if spools := int64(config.Limits.Spool + config.Recordings.Spool); int64(diskGiB)<<30 <= spools {
		t.Errorf("%d GiB of disk is too little for spools of %d MiB", diskGiB, spools>>20)
	}

	if replicas, _ := strconv.Atoi(deployment.at("replicas").String()); replicas < 2 {
		t.Errorf("%d replicas", replicas)
	}
	labels := deployment.at("template", "metadata", "labels").String()
	is("deployment's selector", deployment.at("selector", "matchLabels"), labels)
	is("service's selector", service.at("spec", "selector"), labels)
	is("budget's selector", kind("PodDisruptionBudget").at("spec", "selector", "matchLabels"), labels)
	spread := pod.at("topologySpreadConstraints").with(t, "topologyKey", "topology.kubernetes.io/zone")
	is("spread's selector", spread.at("labelSelector", "matchLabels"), labels)
	drainFits(t, config, pod.at("terminationGracePeriodSeconds").String())
	for probe, route := range map[string]string{"readinessProbe": "/readyz", "livenessProbe": "/healthz"} {
		is(probe, container.at(probe, "httpGet", "path"), route)
		is(probe, port(container.at(probe, "httpGet", "port")), portOf(config.AdminListen))
	}

	balancer := func(setting string) node {
		return service.at("metadata", "annotations", "service.beta.kubernetes.io/aws-load-balancer-"+setting)
	}
	is("SSH port", port(service.at("spec", "ports").with(t, "port", "22").at("targetPort")), portOf(config.Listen))
	is("health check", balancer("healthcheck-port"), portOf(config.AdminListen))
	attributes := balancer("target-group-attributes").String()
	same(t, "client's address kept", find(t, attributes, `preserve_client_ip.enabled=(\w+)`), "true")
	same(t, "draining connections cut", find(t, attributes, `unhealthy.connection_termination.enabled=(\w+)`), "false")
	same(t, "senders that must give a PROXY header", len(config.TrustedProxies), 0)

	is("service account", pod.at("serviceAccountName"), name("ServiceAccount"))
	find(t, kind("ServiceAccount").at("metadata", "annotations", "eks.amazonaws.com/role-arn").String(),
		`^arn:aws:iam::\d{12}:role/(.+)`)
	is("user", pod.at("securityContext", "runAsUser"), imageUser(t))
	is("group that may read the host key", pod.at("securityContext", "fsGroup"), imageUser(t))
	is("not root", pod.at("securityContext", "runAsNonRoot"), "true")
	is("seccomp", pod.at("securityContext", "seccompProfile", "type"), "RuntimeDefault")
	is("read-only root", container.at("securityContext", "readOnlyRootFilesystem"), "true")
	is("escalation", container.at("securityContext", "allowPrivilegeEscalation"), "false")
	is("capabilities", container.at("securityContext", "capabilities", "drop"), "[ALL]")
}
