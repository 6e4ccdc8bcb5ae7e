package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// selfSigned returns a certificate for one name alone, and its key.
func selfSigned(t *testing.T, name string) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = name
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

// startPostgres takes only TLS, and trusts the user app. It returns the path of its certificate.
func startPostgres(t *testing.T, r *rig.Rig, host, port string) (ca string) {
	dir, err := os.MkdirTemp("", "pg")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	certificate, key := selfSigned(t, host)
	ca, keyFile, rules := filepath.Join(dir, "crt"), filepath.Join(dir, "key"), filepath.Join(dir, "hba")
	rig.WriteFile(t, ca, certificate)
	rig.WriteFile(t, keyFile, key)
	rig.WriteFile(t, rules, "hostssl all app 127.0.0.1/32 trust\n")
	run := func(program string, arguments ...string) *rig.Command {
		command := r.Command(program, append(arguments, "-D", dir+"/data")...)
		// It refuses to run as root. In a namespace of its own, root has another number, and the same files.
		if os.Getuid() == 0 {
			asAnother := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
			command.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			command.SysProcAttr.UidMappings, command.SysProcAttr.GidMappings = asAnother, asAnother
		}
		return command
	}
	succeeds(t, run("initdb", "--no-sync", "--locale=C", "--auth=reject", "--username=app"))
	server := run("postgres", "-p", port, "-h", "127.0.0.1", "-k", "", "--fsync=off", "--ssl=on",
		"--ssl_cert_file="+ca, "--ssl_key_file="+keyFile, "--hba_file="+rules).Start()
	server.Err.Await(t, "ready to accept connections")
	t.Cleanup(func() { server.Signal(syscall.SIGINT) })
	return ca
}

func TestPsqlVerifiesTheRealEndpoint(t *testing.T) {
	t.Parallel()
	tools.Need(t, "psql")
	host := sandbox.Database{Name: "orders", Account: sandbox.Account, Region: sandbox.DefaultRegion}.Host()
	r := rig.New(t, behindSSHD(host)).UseQuickClient()
	address := closedPort(t)
	port, _ := strconv.Atoi(portOf(address))
	r.AddDatabase(sandbox.Database{Name: "orders", Port: port})
	r.AddDatabase(sandbox.Database{Name: "shop", Engine: "aurora-mysql", Cluster: true, Port: 3306})
	r.AddDatabase(sandbox.Database{Name: "old", PasswordsOnly: true})
	must(t, r.Instance.RelayHost(host, port, address))
	r.Setenv("PGSSLROOTCERT", startPostgres(t, r, host, portOf(address)))
	r.Setenv("PGSSLMODE", "verify-full")
	r.Setenv("PGSERVICE", "elsewhere")

	const script = `psql -Atc 'select current_user' && echo "$PGPASSWORD"`
	signed := fmt.Sprintf("app\n%s:%d?Action=connect&DBUser=app&", host, port)
	result := r.Proxy("forward", "bastion", "-L", "0:rds:orders", "--db-user=app", "-v", "--", "sh", "-c", script).Run()
	rig.Contains(t, result.Stdout, signed)
	rig.Lacks(t, result.Stderr, "X-Amz-Signature")
	elsewhere := r.Proxy("forward", "bastion", "-L", "0:rds:orders", "--db-user=app", "--",
		"psql", "-h", "localhost", "-c", "select 1").With("PGSSLMODE=require").Run()
	rig.Contains(t, elsewhere.Stderr, "could not match 1 host names")
	upDetached(r, "  orders: {target: bastion, port: 0, to: 'rds:orders', db_user: app, via: ssh}")
	rig.Contains(t, r.Proxy("up", "--", "sh", "-c", script).Says("up already"), signed)
	rig.Contains(t, "app\n"+r.Proxy("token", "rds:orders", "--db-user=app").OK(), signed)

	rig.Contains(t, r.Proxy("forward", "bastion", "-L", "0:rds:shop", "--db-user=app", "--", "env").Says(),
		"MYSQL_HOST=127.0.0.1\n", "MYSQL_PWD=shop.cluster-", "LIBMYSQL_ENABLE_CLEARTEXT_PLUGIN=1\n")
	r.Proxy("token", "rds:old", "--db-user=app").Fails("does not have IAM authentication")
}

func TestKubectlReachesAPrivateCluster(t *testing.T) {
	// The test server's certificate is also for 127.0.0.1, so the server checks the name that it is asked for.
	r := quick(t, behindSSHD("example.com"))
	tools.Need(t, "kubectl")
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer k8s-aws-v1.")
		address, _ := base64.RawURLEncoding.DecodeString(token)
		_, _ = io.WriteString(w, request.TLS.ServerName+" "+string(address))
	}))
	defer api.Close()
	port, _ := strconv.Atoi(portOf(api.URL))
	must(t, r.Instance.RelayHost("example.com", port, api.Listener.Addr().String()))
	r.AddCluster(sandbox.Cluster{Name: "shop", Endpoint: "https://example.com:" + portOf(api.URL), CA: certificateOf(api)})
	own := r.Write("own-kubeconfig", "mine")
	r.Setenv("KUBECONFIG", own)

	ask := []string{"get", "--raw", "/version"}
	wants := []string{"example.com http", "Action=GetCallerIdentity", "x-k8s-aws-id"}
	forward := []string{"forward", "bastion", "-L", "0:eks:shop", "--", "kubectl"}
	rig.Contains(t, r.Proxy(append(forward, ask...)...).Says(), wants...)
	file := upDetached(r, "  k8s: {target: bastion, port: 0, to: 'eks:shop', via: ssh}")["k8s"].Kubeconfig
	rig.Contains(t, r.Command("kubectl", ask...).With("KUBECONFIG="+file, "AWS_REGION=eu-west-1").OK(),
		append(wants, "us-east-1%2Fsts")...)
	r.Proxy("down").OK()
	left, _ := os.ReadDir(filepath.Dir(file))
	rig.Same(t, fmt.Sprint(len(left), rig.ReadFile(t, own)), "0mine")
	rig.Contains(t, r.Proxy("doctor", "--for=forward", "--cluster=shop", "bastion").OK(), "example.com port")
	r.Proxy("forward", "bastion", "-L", "0:eks:absent").Fails(`no EKS cluster "absent"`)
}
