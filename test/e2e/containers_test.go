package e2e

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func addServiceTask(host *sandbox.Instance, containers ...string) sandbox.Task {
	spec := sandbox.TaskSpec{Cluster: "my_shop", Service: "api"}
	for _, name := range containers {
		spec.Containers = append(spec.Containers, sandbox.Container{Name: name})
	}
	return host.AddTask(spec)
}

func lastSessionTarget(r *rig.Rig) string {
	sessions := r.Sessions()
	if len(sessions) == 0 {
		return ""
	}
	return sessions[len(sessions)-1].Target()
}

// announcing returns a server that says who it is, and hangs up.
func announcing(name string) func(net.Conn) {
	return func(conn net.Conn) { _, _ = io.WriteString(conn, name) }
}

func expectAnnouncement(t *testing.T, address, want string) {
	t.Helper()
	conn := awaitDial(t, "tcp", address)
	defer func() { _ = conn.Close() }()
	if got, err := io.ReadAll(conn); err != nil || string(got) != want {
		t.Errorf("%s leads to %q, %v; want %q", address, got, err, want)
	}
}

func TestShellInAContainer(t *testing.T) {
	r := quick(t, sandbox.Options{KMS: sandbox.KMSWithChallenge})
	task := addServiceTask(r.Instance, "logs", "app")
	r.Deny("ssm:StartSession")
	r.Deny("ec2:DescribeInstances")

	var screen rig.Output
	shell := r.Proxy("shell", "ecs:my_shop/api/app")
	shell.Stdout = nil
	keyboard := shell.StartOnTerminal(&screen)
	screen.Await(t, "$ ")
	_, _ = io.WriteString(keyboard, "echo answer-$((6*7)); exit\r")
	screen.Await(t, "answer-42")
	shell.OK()
	if got := lastSessionTarget(r); got != task.TargetOf("app") {
		t.Errorf("the shell was in %s", got)
	}

	output := r.Proxy("shell", task.TargetOf("logs"), "--parameter", "command=echo 'two  words'").OK()
	rig.Contains(t, output, "two  words")
	if got := lastSessionTarget(r); got != task.TargetOf("logs") {
		t.Errorf("the command ran in %s", got)
	}

	r.Proxy("shell", "ecs:my_shop/api").Fails("2 containers", "app, logs")
	r.Proxy("shell", "ecs:my_shop/api/app", "--parameter", "user=root").Fails("one command")
	r.Deny("ecs:ExecuteCommand")
	r.Proxy("shell", "ecs:my_shop/api/app").Fails("access denied to ecs:ExecuteCommand")
}

func TestAnyTaskOfAServiceIsOneThatIsConnected(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: make([]sandbox.InstanceSpec, 2)})
	tasks := []sandbox.Task{addServiceTask(r.Instances()[0], "app"), addServiceTask(r.Instances()[1], "app")}
	run := func(name string) *rig.Command { return r.Proxy("shell", name, "--parameter", "command=echo here") }
	run("ecs:my_shop/api").Fails("2 tasks match", "ecs:my_shop/"+tasks[0].ID+"/app", "--any")

	for connected, task := range tasks {
		r.Instances()[connected].SetConnected(true)
		r.Instances()[1-connected].SetConnected(false)
		run("any.ecs:my_shop/api").OK()
		if got := lastSessionTarget(r); got != task.Target() {
			t.Errorf("the command ran in %s", got)
		}
	}
	run(tasks[0].Target()).Fails("container's agent is not connected", "task.json")
	r.Proxy("forward", tasks[0].Target(), "-L", "0:80").Fails("container's agent is not connected", "task.json")
}

func TestForwardFollowsAServiceToItsNextTask(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: make([]sandbox.InstanceSpec, 2)})
	r.Instances()[0].Serve(8080, announcing("old"))
	r.Instances()[1].Serve(8080, announcing("new"))
	old := addServiceTask(r.Instances()[0], "app")
	command, addresses := forwarding(r, "ecs:my_shop/api", "0:8080")
	expectAnnouncement(t, addresses[0], "old")

	addServiceTask(r.Instances()[1], "app")
	old.Stop()
	// A connection that comes before the news of the session's end is reset.
	rig.Await(t, "the new task", func() bool {
		conn, err := net.Dial("tcp", addresses[0])
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close() }()
		name, _ := io.ReadAll(conn)
		return string(name) == "new"
	})
	command.Signal(syscall.SIGINT)
	command.Wait()
}

func TestCommandsThatNeedSSHRefuseAContainer(t *testing.T) {
	r := quick(t, sandbox.Options{})
	task := addServiceTask(r.Instance, "app")
	for _, command := range []*rig.Command{
		r.Proxy("ssh", "root@ecs:my_shop/api", "true"),
		r.SSH("root@"+task.Target()+".ssm", "true"),
		r.Proxy("cp", r.Write("file", "text"), "root@[ecs:my_shop/api]:"),
		r.Proxy("exec", "root@ecs:my_shop/api", "--", "true"),
	} {
		result := command.Run()
		if result.Code == 0 || !strings.Contains(result.Stderr, "a container has no sshd") {
			t.Errorf("%q: %+v", command.Args, result)
		}
	}
	if len(r.Sessions()) > 0 {
		t.Error("a session was started")
	}
}

func TestDoctorExaminesAContainer(t *testing.T) {
	r := quick(t, sandbox.Options{KMS: sandbox.KMSWithChallenge})
	task := addServiceTask(r.Instance, "app")
	rig.Contains(t, r.Proxy("doctor", "ecs:my_shop/api").OK(), task.Target(), "a shell opens")
	rig.Contains(t, r.Proxy("doctor", "--for", "forward", "ecs:my_shop/api").OK(), "may forward")

	r.Deny("ssm:StartSession")
	report := r.Proxy("doctor", "--for", "forward", "ecs:my_shop/api").Run().Stdout
	rig.Contains(t, report, "FAIL  forward", "user-containers-forward.json")
	r.Deny("ssm:TerminateSession")
	rig.Contains(t, r.Proxy("doctor", "ecs:my_shop/api").Run().Stdout, "warn  shell")
	task.Stop()
	addServiceTask(r.Instance, "app")
	r.Deny("ecs:ExecuteCommand")
	rig.Contains(t, r.Proxy("doctor", "ecs:my_shop/api").Run().Stdout, "FAIL  shell", "IAM action ecs:ExecuteCommand")
}

func TestForwardToADatabaseByName(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "bastion", Region: "eu-west-1"}}})
	r.AddDatabase(sandbox.Database{Name: "orders", Port: 1111})
	orders := r.AddDatabase(sandbox.Database{Name: "orders", Region: "eu-west-1"})
	users := r.AddDatabase(sandbox.Database{Name: "users", Region: "eu-west-1", Cluster: true, Port: 3306})
	r.Instance.ServeHost(orders.Host(), 5432, announcing("orders"))
	r.Instance.ServeHost(orders.Host(), 5433, announcing("another port"))
	r.Instance.ServeHost(users.Host(), 3306, announcing("writer"))
	r.Instance.ServeHost(users.ReaderHost(), 3306, announcing("reader"))
	r.Instance.ServeHost("rds", 5432, announcing("a host"))

	command, addresses := forwarding(r, "bastion.eu-west-1",
		"0:rds:orders", "0:rds:orders:5433", "0:rds:users", "0:rds:users/reader", "0:rds:5432")
	for i, want := range []string{"orders", "another port", "writer", "reader", "a host"} {
		expectAnnouncement(t, addresses[i], want)
	}
	command.Signal(syscall.SIGINT)
	rig.Contains(t, command.OK(), "to rds:orders through bastion")

	r.Proxy("forward", "bastion.eu-west-1", "-L", "0:rds:nothing").
		Fails(`no RDS instance or cluster "nothing" in eu-west-1`)
	report := r.Proxy("doctor", "bastion.eu-west-1", "--database", "orders").Run().Stdout
	rig.Contains(t, report, orders.Host()+" port 5432; may start a session")
	r.Deny("rds:DescribeDBInstances")
	report = r.Proxy("doctor", "--database", "orders").Run().Stdout
	rig.Contains(t, report, "FAIL  database", "access denied to rds:DescribeDBInstances")
}

func TestADatabaseIsLookedUpWhereItsBastionIsFound(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Region: "eu-west-1"}}})
	r.Setenv("SSM_PROXY_REGIONS", "us-east-1,eu-west-1")
	r.Setenv("AWS_REGION", "")
	r.AddDatabase(sandbox.Database{Name: "everywhere"})
	for _, name := range []string{"abroad", "everywhere"} {
		database := r.AddDatabase(sandbox.Database{Name: name, Region: "eu-west-1"})
		r.Instance.ServeHost(database.Host(), database.Port, announcing(name))
		command, addresses := forwarding(r, r.Instance.ID(), "0:rds:"+name)
		expectAnnouncement(t, addresses[0], name)
		command.Signal(syscall.SIGINT)
		command.Wait()
	}
}
