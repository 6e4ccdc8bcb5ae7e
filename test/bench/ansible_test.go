package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/sshkeys"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// A project runs one playbook on the same hosts in several ways, under an ansible.cfg that sets nothing.
type project struct {
	*field
	playbook string
}

func newProject(b *testing.B, tasks string) project {
	var fleet []sandbox.InstanceSpec
	for n := range 3 {
		fleet = append(fleet, sandbox.InstanceSpec{Name: fmt.Sprint("web", n), KeyScriptCost: keyScriptCost})
	}
	f := newField(b, sandbox.Options{Instances: fleet})
	for _, instance := range f.Instances() {
		rig.WriteFile(b, instance.Home(sandbox.DefaultUser)+"/.ssh/authorized_keys", rig.ReadFile(b, f.Path("standing.pub")))
	}
	f.Setenv("ANSIBLE_CONFIG", f.Write("ansible.cfg", ""))
	f.Setenv("ANSIBLE_SSH_COMMON_ARGS", "-F "+f.Write("bare", f.Isolation()))
	f.Setenv("ANSIBLE_SSH_CONTROL_PATH", f.Path("ssm-%%C"))
	f.Setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", f.Dir)
	f.Setenv("LC_ALL", "C.UTF-8")
	return project{f, f.Write("site.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n"+tasks)}
}

// play returns the seconds that the playbook takes, from no open connection.
func (p project) play(program, inventory string, settings ...string) float64 {
	p.retireKey()
	defer p.EndKeptConnections()
	python := "ansible_python_interpreter=" + tools.Need(p.T, "python-paramiko")
	return p.measure(p.Command(program, "-i", inventory, "-e", python, p.playbook).With(settings...)).seconds
}

func (p project) ours(program string, settings ...string) float64 {
	return p.play(program, rig.RepoPath("examples/ansible/inventory.sh"), settings...)
}

// static writes an inventory with a line for each instance.
func (p project) static(variables func(*sandbox.Instance) string) string {
	var lines string
	for _, instance := range p.Instances() {
		lines += instance.Spec().Name + " " + variables(instance) + "\n"
	}
	return p.Write("hosts.ini", lines)
}

// direct has no AWS in the way. Its key is pushed beforehand, so that sshd runs the script for it.
func (p project) direct(program string, settings ...string) float64 {
	key := p.Key(fmt.Sprint("direct", len(p.Calls(sandbox.SendSSHPublicKey))))
	file := p.Path(fmt.Sprint("direct", len(p.Calls(sandbox.SendSSHPublicKey))))
	return p.play(program, p.static(func(instance *sandbox.Instance) string {
		address, err := instance.SSHAddr()
		if err == nil {
			pusher := sshkeys.InstanceConnect{Config: p.AWSConfig()}
			err = pusher.Push(p.T.Context(), instance.ID(), sandbox.DefaultUser, key.PublicKey())
		}
		if err != nil {
			p.T.Fatal(err)
		}
		return fmt.Sprintf("ansible_host=127.0.0.1 ansible_port=%d ansible_user=%s ansible_private_key_file=%s "+
			"ansible_pipelining=true ansible_ssh_extra_args=-oHostKeyAlias=%s",
			farAway(p.T, address), sandbox.DefaultUser, file, instance.ID())
	}), settings...)
}

func (p project) awsSSM(s3 *s3server.Server) float64 {
	return p.play(awsAnsible, p.static(func(instance *sandbox.Instance) string {
		return fmt.Sprintf("ansible_connection=amazon.aws.aws_ssm ansible_aws_ssm_instance_id=%s ansible_aws_ssm_region=%s "+
			"ansible_aws_ssm_bucket_name=%s ansible_aws_ssm_bucket_endpoint_url=%s ansible_aws_ssm_s3_addressing_style=path "+
			"ansible_aws_ssm_plugin=%s", instance.ID(), p.Region(), s3server.Bucket, s3.URL,
			tools.Need(p.T, "session-manager-plugin"))
	}), "AWS_ENDPOINT_URL_S3="+s3.URL, "NO_PROXY=127.0.0.1")
}

// officialSSH has a standing key, and pipelining.
func (p project) officialSSH() float64 {
	config := p.Write("official", "ProxyCommand aws ssm start-session --target %h --document-name "+sandbox.SSHDocument+
		" --parameters portNumber=%p\nIdentityFile "+p.Path("standing")+"\n"+p.Isolation())
	return p.play(awsAnsible, p.static(func(instance *sandbox.Instance) string {
		return "ansible_host=" + instance.ID() + " ansible_user=" + sandbox.DefaultUser + " ansible_pipelining=true"
	}), "ANSIBLE_SSH_COMMON_ARGS=-F "+config)
}

const (
	awsAnsible    = "ansible-playbook-aws"    // has the collection amazon.aws, and boto3
	debianAnsible = "ansible-playbook-debian" // has Mitogen
	useMitogen    = "ANSIBLE_STRATEGY=mitogen_linear"
)

func BenchmarkAnsibleTasks(b *testing.B) {
	p := newProject(b, strings.Repeat(`  - command: uname -s
  - file: {path: ~/made, state: touch}
  - lineinfile: {path: ~/made, line: text}
  - stat: {path: ~/made}
  - ping:
`, 6))
	s3 := s3server.Start(b)
	s3.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		time.Sleep(roundTrip)
		moto.ServeHTTP(w, r)
	})
	p.Command(awsAnsible, "--version").OK() // The first run compiles its modules.
	var ours, direct, mitogen []float64
	for range 3 {
		ours, direct = append(ours, p.ours(awsAnsible)), append(direct, p.direct(awsAnsible))
		mitogen = append(mitogen, p.ours(debianAnsible, useMitogen))
	}
	compare("ansible: against direct ssh", "s", median(ours), median(direct), "1.15 or less")
	compare("ansible: the same with Mitogen", "s", median(mitogen), p.direct(debianAnsible, useMitogen), "reported")
	theirs := p.awsSSM(s3)
	compare("ansible: against aws_ssm", "s", median(ours), theirs, "a third or less")
	compare("ansible: Mitogen against aws_ssm", "s", median(mitogen), theirs, "a sixth or less")
}

func BenchmarkAnsibleCopy(b *testing.B) {
	p := newProject(b, "  - copy: {src: big, dest: \"~/big-{{ now().timestamp() }}\"}\n")
	p.Write("big", rig.Noise(50*mb))
	compare("ansible: 50 MB, official ssh to ours", "s", p.officialSSH(), p.ours(awsAnsible), "reported")
}

// BenchmarkAnsibleLookups has ids of another account, in two regions, in an inventory of the user's own.
func BenchmarkAnsibleLookups(b *testing.B) {
	staging := sandbox.InstanceSpec{Account: rig.AccountOf("staging")}
	abroad := sandbox.InstanceSpec{Account: staging.Account, Region: sandbox.FleetRegions[1]}
	fleet := slices.Repeat([]sandbox.InstanceSpec{staging, abroad}, 3)
	r := rig.NewFleet(b, sandbox.Options{RTT: roundTrip, Instances: fleet})
	r.Write("config", r.Isolation())
	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--all-profiles",
		"--regions", strings.Join(sandbox.FleetRegions, ",")).OK()
	var hosts string
	for _, instance := range r.Instances() {
		hosts += instance.ID() + "\n"
	}
	playbook := r.Write("site.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n"+strings.Repeat("  - ping:\n", 5))
	(&field{Rig: r}).measure(r.Command("ansible-playbook", "-i", r.Write("hosts.ini", hosts), playbook,
		"-e", "ansible_python_interpreter=ansible-python").With("ANSIBLE_CONFIG="+r.Write("ansible.cfg", ""),
		"LC_ALL=C.UTF-8", "ANSIBLE_SSH_COMMON_ARGS=-F "+r.SSHConfig, "ANSIBLE_SSH_CONTROL_PATH="+r.Path("ssm-%%C"),
		"ANSIBLE_SSH_CONTROL_PATH_DIR="+r.Dir))
	compare("ansible: DescribeInstances, to hosts", "", float64(len(r.Calls(sandbox.DescribeInstances))), 6,
		"ours 30 at most")
}

// farAway returns a loopback port that leads to an address, a round trip away.
func farAway(t testing.TB, address string) (port int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				time.Sleep(roundTrip) // TCP's handshake
				if far, err := net.Dial("tcp", address); err == nil {
					go copyLate(far, near)
					copyLate(near, far)
				}
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func copyLate(to io.WriteCloser, from io.Reader) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	var writing sync.WaitGroup
	writing.Go(func() {
		for next := range packets {
			time.Sleep(time.Until(next.due))
			_, _ = to.Write(next.data)
		}
		_ = to.Close()
	})
	buffer := make([]byte, 64<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		packets <- packet{slices.Clone(buffer[:n]), time.Now().Add(roundTrip / 2)}
	}
	close(packets)
	writing.Wait()
}
