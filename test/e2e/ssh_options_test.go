package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// harmlessOptions are settings for `Host *` under which a login works. Those of one entry are tried together.
var harmlessOptions = map[string]string{
	"hardened": `
		Ciphers chacha20-poly1305@openssh.com,aes256-gcm@openssh.com
		MACs hmac-sha2-512-etm@openssh.com
		KexAlgorithms curve25519-sha256
		HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com,ssh-ed25519
		PubkeyAcceptedAlgorithms ssh-ed25519
		CASignatureAlgorithms ssh-ed25519
		RequiredRSASize 3072
		StrictHostKeyChecking yes
		HashKnownHosts yes
		CheckHostIP yes
		UpdateHostKeys yes
		RevokedHostKeys /dev/null
		IdentitiesOnly yes
		PasswordAuthentication no
		KbdInteractiveAuthentication no
		NumberOfPasswordPrompts 0
		HostbasedAuthentication no
		PreferredAuthentications publickey
		PermitRemoteOpen none
		RekeyLimit 16M 1h
		ChannelTimeout session=1h
		FingerprintHash sha256
		ClearAllForwardings yes
		ExitOnForwardFailure yes`,
	"careless": `
		StrictHostKeyChecking no
		UserKnownHostsFile /dev/null
		GlobalKnownHostsFile /dev/null
		LogLevel ERROR
		NoHostAuthenticationForLocalhost yes
		HostKeyAlgorithms +ssh-rsa
		PubkeyAcceptedAlgorithms +ssh-rsa
		KexAlgorithms +diffie-hellman-group14-sha1
		Ciphers +aes128-cbc
		ForwardAgent yes
		GatewayPorts yes
		PreferredAuthentications keyboard-interactive,password,publickey
		WarnWeakCrypto no`,
	"comfortable": `
		AddKeysToAgent yes
		IdentityFile ~/.ssh/missing
		IdentityAgent ~/.ssh/no-agent
		CertificateFile ~/.ssh/missing-cert.pub
		PKCS11Provider none
		SecurityKeyProvider internal
		ControlMaster auto
		ControlPath ~/.ssh/ssm-%C
		ControlPersist 10m
		Compression no
		ServerAliveInterval 5
		ServerAliveCountMax 1
		TCPKeepAlive no
		ConnectTimeout 60
		ConnectionAttempts 3
		AddressFamily inet6
		BindAddress 192.0.2.1
		BindInterface none0
		IPQoS throughput
		SendEnv LANG LC_*
		SetEnv TERM=xterm-256color
		PermitLocalCommand yes
		LocalCommand true
		RequestTTY no
		StdinNull yes
		SessionType default
		BatchMode yes
		VisualHostKey no
		ObscureKeystrokeTiming no
		Tag work`,
	"corporate": `
		CanonicalizeHostname always
		VerifyHostKeyDNS yes
		ProxyUseFdpass yes
		ProxyCommand nc -F %h %p
		PubkeyAuthentication no
		KnownHostsCommand /bin/false
		HostKeyAlias cluster
		GSSAPIAuthentication yes
		GSSAPIDelegateCredentials yes
		CanonicalizeMaxDots 0`,
	"through a jump host": `ProxyJump gate`,
}

// obstacles are settings for `Host *` that stop a login, and that setup may not override.
var obstacles = []string{
	"HostName %h.corp",
	"Port 2222",
	"User jsmith",
	"PreferredAuthentications password",
	"PubkeyAcceptedAlgorithms sk-ssh-ed25519@openssh.com",
	"Ciphers aes256-cbc",
	"MACs hmac-md5\nCiphers aes256-ctr",
	"KexAlgorithms diffie-hellman-group1-sha1",
	"HostKeyAlgorithms sk-ssh-ed25519@openssh.com",
	"RevokedHostKeys ~/.ssh/missing",
}

// bearOnNoLogin are the options that act on what follows a login, or only through an option that is tried.
const bearOnNoLogin = `host canonicaldomains canonicalizefallbacklocal canonicalizepermittedcnames
	enableescapecommandline enablesshkeysign escapechar forkafterauthentication forwardx11 forwardx11timeout
	forwardx11trusted gssapikexalgorithms gssapikeyexchange gssapirenewalforcesrekey gssapitrustdns
	hostbasedacceptedalgorithms logverbose streamlocalbindmask streamlocalbindunlink syslogfacility tunnel tunneldevice
	xauthlocation applemultipath versionaddendum`

// underHostStar lets an ssh pass over the options that are newer than it is.
func underHostStar(options string) string {
	return "IgnoreUnknown RequiredRSASize,ChannelTimeout,ObscureKeystrokeTiming,Tag,WarnWeakCrypto\n" +
		aliasBlock + "Host *\n" + options + "\n"
}

func TestALoginWorksUnderTheUsualOptions(t *testing.T) {
	t.Parallel()
	for name, options := range harmlessOptions {
		t.Run(name, func(t *testing.T) {
			r := twoAccounts(t)
			r.Write("config", r.Localize(underHostStar(options))+r.Isolation())
			other := plainSSH(r, "-TG", "other.example.test").Run().Stdout
			setUpAgain(r)
			rig.Same(t, plainSSH(r, "-TG", "other.example.test").Run().Stdout, other)
			for _, host := range []string{"box", "bastion.ssm"} {
				rig.Contains(t, plainSSH(r, "-TG", host).OK(), "verifyhostkeydns false")
				if t.Failed() {
					return // The login would ask a name server.
				}
				if got := plainSSH(r, host, whoAmI).Run(); got.Code != 0 || got.Stdout != sandbox.DefaultUser {
					t.Errorf("%s: %+v", host, got)
				}
			}
			rig.Lacks(t, doctor(r, "box").OK(), "FAIL")
		})
	}
}

func TestDoctorNamesTheOptionThatStopsALogin(t *testing.T) {
	t.Parallel()
	const fix = "Host * !i-* !mi-* !*.ssm"
	for _, options := range obstacles {
		option, _, _ := strings.Cut(options, " ")
		t.Run(option, func(t *testing.T) {
			r := twoAccounts(t)
			setUp(r, underHostStar(options))
			if plainSSH(r, "bastion.ssm", "true").Run().Code == 0 {
				t.Fatal("the login works")
			}
			rig.Contains(t, doctor(r, "bastion.ssm").Run().Stdout, "FAIL", "ssh's "+option, fix)

			own := "Host *\n" + r.Localize(options)
			r.Write("config", strings.Replace(rig.ReadFile(t, r.SSHConfig), own, strings.Replace(own, "Host *", fix, 1), 1))
			plainSSH(r, "bastion.ssm", "true").OK()
		})
	}
}

// ssh takes no command beside a RemoteCommand, and our own runs of ssh must not trip over that.
func TestALoginWorksUnderARemoteCommand(t *testing.T) {
	r := twoAccounts(t)
	setUp(r, underHostStar("RemoteCommand pwd"))
	rig.Same(t, plainSSH(r, "-T", "box").OK(), r.Instance.Home(sandbox.DefaultUser)+"\n")
	r.OpenSSH("scp", r.Write("sent", "data"), "box:stored").OK()
	doctor(r, "box").OK()
}

func TestEveryOptionOfSSHsIsTried(t *testing.T) {
	r := quick(t, sandbox.Options{})
	known := strings.Fields(bearOnNoLogin)
	tried := strings.Join(obstacles, "\n")
	for _, options := range harmlessOptions {
		tried += "\n" + options
	}
	for line := range strings.Lines(strings.ToLower(tried)) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		known = append(known, name)
	}
	for _, ssh := range []string{"ssh", "ssh-recent"} {
		for line := range strings.Lines(strings.ToLower(r.Command(ssh, "-F", "/dev/null", "-TG", "host").OK())) {
			if name := strings.Fields(line)[0]; !slices.Contains(known, name) {
				t.Errorf("%s has the option %s", ssh, name)
			}
		}
	}
}
