package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const everyGrant = `
users:
  ops1: {keys: [<ops1>]}
limits: {sessions_per_second: 1000, sessions_per_second_per_user: 1000}
rules:
  - name: everything
    users: [ops1]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user], local_forwarding: true, remote_forwarding: true, agent_forwarding: true}
    tunnel: {ports: [22], push_key_for: [ec2-user]}`

// A comparison is a shell script whose output and status must not depend on the way to the instance.
// It reaches the host "web" with $SSH, $SCP and $SFTP, or with other clients as $LOGIN at $PORT.
// $WAY is a name of its own for files.
type comparison struct {
	name, script string
	// want is part of the output straight from sshd, which shows that the script did its work.
	want string
}

var opensshComparisons = []comparison{
	{"streams and status", `$SSH web 'echo out; echo err >&2; exit 42' 2>$WAY; echo $?; cat $WAY`, "out\n42\nerr"},
	{"no such command", `$SSH web nonsense 2>&1; echo $?`, "127"},
	{"killed", `$SSH web 'kill -KILL $$'; echo $?`, "255"},
	{"the server dies", `$SSH web 'kill -KILL $PPID'; echo $?`, "255"},
	{"the reader leaves", `$SSH web yes | head -1`, "y"},
	{"the reader leaves late", `$SSH web yes | { sleep 2; head -1; }`, "y"},
	{"the reader leaves, with no input", `{ $SSH -n web 'yes; exit 3'; echo $? >$WAY; } | head -1; cat $WAY`, "y\n3"},
	{"the reader leaves, and the command goes on",
		`{ $SSH web 'yes; exit 3'; echo $? >$WAY; } | head -1; cat $WAY`, "y\n3"},
	{"the command stops reading", `yes | $SSH web head -1; echo $?`, "y\n0"},
	{"the command closes its input", `yes | $SSH web 'exec <&-; sleep 1; exit 5'; echo $?`, "5"},
	{"the command closes its output", `$SSH -n web 'exec >&- 2>&-; sleep 1; exit 7'; echo $?`, "7"},
	{"output after the exit", `$SSH web '{ sleep 1; echo late; } & exit 4'; echo $?`, "late\n4"},
	{"large input and output", `seq 400000 | $SSH web cat | cksum`, "2688895"},
	{"large stderr", `$SSH web 'seq 400000 >&2' 2>&1 | cksum`, "2688895"},
	{"a terminal", `TERM=vt220 $SSH -tt web 'echo $TERM; test -t 0 && echo err >&2; exit 5'; echo $?`, "err\r\n5"},
	{"an interrupt on a terminal",
		`{ until [ -e $WAY ]; do sleep 0.1; done; printf '\3'; } |
		$SSH -tt web "trap 'exit 9' INT; touch $PWD/$WAY; while :; do sleep 0.1; done"; echo $?`, "9"},
	{"a hang-up", `$SSH -tt web "trap 'touch $PWD/$WAY.hup; exit' HUP; touch $PWD/$WAY; while :; do sleep 0.1; done" &
		until [ -e $WAY ]; do sleep 0.1; done; kill $!; until [ -e $WAY.hup ]; do sleep 0.1; done; echo hup`, "hup"},
	{"a shell", `echo 'echo $0; exit 6' | $SSH -T web; echo $?`, "-sh\n6"},
	{"the environment", `$SSH -o 'SetEnv=COLOUR="é b" SHAPE=round' web 'echo "[$COLOUR][$SHAPE]"'`, "[é b][]"},
	{"a subsystem", `echo hello | $SSH -s web mirror; echo $?`, "hello\n0"},
	{"no such subsystem", `$SSH -s web nonsense 2>&1; echo $?`, "subsystem request failed"},
	{"rekeying and compression", `seq 100000 | $SSH -C -o RekeyLimit=64K web cat | cksum`, "588895"},
	{"multiplexing", `$SSH -fMN -S $WAY web >/dev/null 2>&1; $SSH -S $WAY web yes | head -1
		$SSH -S $WAY web 'exit 8'; echo $?; $SSH -S $WAY -O exit web`, "y\n8"},
	{"Unix sockets", `$SSH -fMN -S $WAY -R $PWD/$WAY.far:$SERVER -L $PWD/$WAY.near:$PWD/$WAY.far web >/dev/null 2>&1
		curl -sS --unix-socket $WAY.near http://localhost/; $SSH -S $WAY -O exit web`, "served"},
	{"a listener that is refused", `$SSH -o ExitOnForwardFailure=yes -R /missing/socket:$SERVER web true; echo $?`, "255"},
	{"a port that is closed", `$SSH -W 127.0.0.1:$CLOSED web; echo $?`, "255"},
	{"sftp and scp", `seq 9999 >$WAY; $SCP $WAY web:$WAY.1; $SCP -O web:$WAY.1 $WAY.2; cmp $WAY $WAY.2 && echo same
		$SCP -O web:missing . 2>&1; echo $?; echo 'get missing' | $SFTP -b - web; echo $?`, "same"},
}

var otherComparisons = []comparison{
	{"Paramiko", `python-paramiko -W ignore "$PARAMIKO" $PARAMIKO_ROUTE`, "b'300000\\n' b'err\\n' 42"},
	{"dbclient", `db() { dbclient -y -y -i ops1.db -p $PORT -l $LOGIN 127.0.0.1 "$@"; }
		seq 99999 | db 'cksum; exit 42'; echo $?; db 'exec >&- 2>&-; sleep 1; exit 7' </dev/null; echo $?
		db 'kill -KILL $PPID' </dev/null; echo $?; yes | db head -1`, "42\n7\n1\ny"},
	{"plink", `p() { plink -batch -hostkey $HOST_KEY -i ops1.ppk -P $PORT -l $LOGIN 127.0.0.1 "$@"; }
		seq 99999 | p 'cksum; exit 42'; echo $?; p 'exec >&- 2>&-; sleep 1; exit 7' </dev/null; echo $?
		p 'kill -KILL $PPID'; echo $?; p -t 'test -t 0 && echo terminal'; p yes | head -1`, "42\n7\n1\nterminal"},
	{"curl", `c() { curl -sSk -u $LOGIN: --key ops1 --pubkey ops1.pub "$@"; }; seq 9999 >$WAY
		c -T $WAY sftp://127.0.0.1:$PORT/~/$WAY; c scp://127.0.0.1:$PORT/~/$WAY | cksum
		c sftp://127.0.0.1:$PORT/~/missing; echo $?`, "48888\n78"},
}

// An approach leads to the instance's sshd, by the settings that a comparison's script reads.
type approach struct {
	name     string
	settings []string
}

func (a approach) run(r *rig.Rig, c comparison, id int) rig.Result {
	command := r.Command("dash", "-c", c.script).With(a.settings...).With(fmt.Sprintf("WAY=%s%d", a.name, id))
	command.StartPiped()
	return command.Wait()
}

// compare runs a few comparisons at a time, because they mostly wait.
func compare(r *rig.Rig, comparisons []comparison, ways []approach) {
	const workers = 4
	var taken atomic.Int32
	atOnce(workers, func(int) {
		for {
			id := int(taken.Add(1)) - 1
			if id >= len(comparisons) {
				return
			}
			comparisons[id].check(r, id, ways)
		}
	})
}

func (c comparison) check(r *rig.Rig, id int, ways []approach) {
	results := make([]rig.Result, len(ways))
	atOnce(len(ways), func(i int) { results[i] = ways[i].run(r, c, id) })
	reference := results[0]
	if reference.Code < 0 || !strings.Contains(reference.Stdout, c.want) {
		r.T.Errorf("%s: straight from sshd came %#v, which did not end or lacks %q", c.name, reference, c.want)
	}
	for i, got := range results {
		if got.Stdout != reference.Stdout || got.Code != reference.Code {
			r.T.Errorf("%s, by way of %s:\n got %#v\nsshd %#v", c.name, ways[i].name, got, reference)
		}
	}
}

// threeWays starts an instance and a gateway. The ways are straight to sshd, a login, and a tunnel.
func threeWays(t *testing.T) (*rig.Rig, *rig.Gateway, []approach) {
	instance := sandbox.InstanceSpec{Name: "Web-1", SSHDConfig: []string{"AcceptEnv COLOUR", "Subsystem mirror /bin/cat"}}
	r := parallel(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{instance},
		Channel:   channel.Options{Chunk: 16 << 10}, // Larger frames make the floods quick.
	})
	g := r.NewGateway("gateway", everyGrant).Serve()
	key := r.Write("ops1.pub", rig.KeyLine(r.Key("ops1").PublicKey())+"\n")
	rig.WriteFile(t, r.RemotePath(".ssh/authorized_keys"), rig.ReadFile(t, key))
	sshd, err := r.Instance.SSHAddr()
	must(t, err)

	newWay := func(name, block string) approach {
		block = "LogLevel ERROR\nKexAlgorithms curve25519-sha256\nHost web\n" + block + "\n"
		config := r.Write(name+"_config", block+rig.ReadFile(t, r.Path("gateway_config")))
		return approach{name, []string{
			"SSH=ssh -F " + config, "SCP=scp -F " + config, "SFTP=sftp -F " + config, "GATEWAY_KEY=ops1",
			"PATH=" + r.Getenv("PATH"), "HOME=" + r.Dir,
		}}
	}
	return r, g, []approach{
		newWay("sshd", "HostName 127.0.0.1\nUser ec2-user\nPort "+portOf(sshd)),
		newWay("login", "HostName 127.0.0.1\nUser ec2-user+web-1\nPort "+portOf(g.Address)),
		newWay("tunnel", "HostName web-1\nUser ec2-user\nProxyJump ec2-user@gateway"),
	}
}

func TestGatewayIsLikeSSHDForOpenSSH(t *testing.T) {
	r, _, ways := threeWays(t)
	tools.Need(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served")
	}))
	defer server.Close()
	closed := portOf(refusingPort(t))
	for i := range ways {
		ways[i].settings = append(ways[i].settings, "SERVER="+server.Listener.Addr().String(), "CLOSED="+closed)
	}
	compare(r, opensshComparisons, ways)
}

func TestGatewayIsLikeSSHDForOtherClients(t *testing.T) {
	r, g, ways := threeWays(t)
	for _, client := range []string{"python-paramiko", "dbclient", "plink", "curl"} {
		tools.Need(t, client)
	}
	succeeds(t, r.Command("dropbearconvert", "openssh", "dropbear", "ops1", "ops1.db"))
	succeeds(t, r.Command("puttygen", "ops1", "-o", "ops1.ppk"))
	paramiko, err := filepath.Abs("testdata/paramiko_client.py")
	must(t, err)
	sshd, err := r.Instance.SSHAddr()
	must(t, err)
	gatewayKey, err := ssh.ParsePrivateKey([]byte(rig.ReadFile(t, r.Path("gateway/host_key"))))
	must(t, err)

	// Only Paramiko makes its own tunnel. The others go through one that another client holds open.
	jump := dial(t, g, "ec2-user", r.Key("ops1"))
	tunnel := listen(t, func(conn net.Conn) {
		far, err := jump.Dial("tcp", "web-1:22")
		if err != nil {
			t.Error(err)
			return
		}
		go func() {
			_, _ = io.Copy(far, conn)
			_ = far.Close()
		}()
		_, _ = io.Copy(conn, far)
	})
	for i, to := range []struct {
		address, login, paramikoRoute string
		hostKey                       ssh.PublicKey
	}{
		{sshd, "ec2-user", portOf(sshd) + " ec2-user ops1", r.Instance.HostKeys()[0]},
		{g.Address, "ec2-user+web-1", portOf(g.Address) + " ec2-user+web-1 ops1", gatewayKey.PublicKey()},
		{tunnel, "ec2-user", portOf(g.Address) + " ec2-user ops1 web-1 ec2-user", r.Instance.HostKeys()[0]},
	} {
		ways[i].settings = append(ways[i].settings, "PORT="+portOf(to.address), "LOGIN="+to.login,
			"HOST_KEY="+ssh.FingerprintSHA256(to.hostKey), "PARAMIKO="+paramiko, "PARAMIKO_ROUTE="+to.paramikoRoute)
	}
	compare(r, otherComparisons, ways)
	if failures := g.Events(audit.Failure); len(failures) > 0 {
		t.Errorf("failures: %+v", failures)
	}
}
