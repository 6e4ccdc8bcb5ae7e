package sandbox

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	consoleLimit = 64 << 10
	kernelBanner = "[    0.000000] Linux version 6.1.0 (builder@sandbox) #1 SMP PREEMPT_DYNAMIC"
)

// SetConsoleOutput replaces what GetConsoleOutput returns. Until then that is,
// on Linux, a first boot that shows the current host keys.
func (i *Instance) SetConsoleOutput(text string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.console = &text
}

// ConsoleOutput returns the text that GetConsoleOutput would.
func (i *Instance) ConsoleOutput() string {
	i.mu.Lock()
	set, rebooted := i.console, !i.rebootedAt.IsZero()
	i.mu.Unlock()
	switch {
	case set != nil:
		return (*set)[max(0, len(*set)-consoleLimit):]
	case i.spec.Platform == Windows:
		return "2024/10/01 12:00:00Z: Message: Windows is Ready to use\r\n"
	case rebooted:
		return kernelBanner + "\r\n"
	}
	return i.firstBoot()
}

// firstBoot is as untidy as a real console: only some lines have a prefix, and
// the kernel interrupts.
func (i *Instance) firstBoot() string {
	keys := i.HostKeys()
	host, _, _ := strings.Cut(i.spec.PrivateDNS, ".")
	const logged = "<14>Oct  1 12:00:09 cloud-init: "
	rule := logged + strings.Repeat("#", 61)
	lines := []string{
		kernelBanner,
		"[    8.912345] cloud-init[1523]: Generating public/private ed25519 key pair.",
		rule,
		logged + "-----BEGIN SSH HOST KEY FINGERPRINTS-----",
	}
	for _, key := range keys {
		kind := "ECDSA"
		if key.Type() == ssh.KeyAlgoED25519 {
			kind = "ED25519"
		}
		lines = append(lines, fmt.Sprintf("%s256 %s root@%s (%s)", logged, ssh.FingerprintSHA256(key), host, kind))
	}
	publicFile := func(key ssh.PublicKey) string {
		return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " root@" + host
	}
	lines = append(lines,
		logged+"-----END SSH HOST KEY FINGERPRINTS-----",
		rule,
		"[    9.301122] cloud-init[1523]: -----BEGIN SSH HOST KEY KEYS-----",
	)
	for _, key := range keys[1:] {
		lines = append(lines, publicFile(key))
	}
	return strings.Join(append(lines,
		"[    9.302871] audit: type=1400 audit(1727784009.302:12): apparmor=\"STATUS\" operation=\"profile_load\"",
		"[    9.303410] cloud-init[1523]: "+publicFile(keys[0]),
		"-----END SSH HOST KEY KEYS-----",
		"[    9.410233] cloud-init[1523]: Cloud-init v. 22.2.2 finished. Datasource DataSourceEc2.  Up 9.40 seconds",
		"",
		host+" login: ",
	), "\r\n")
}

func (s *Sandbox) getConsoleOutput(r *request) action {
	id := r.form.Get("InstanceId")
	r.call.Target, r.call.Latest = id, r.form.Get("Latest") == "true"
	return func() (reply, *apiError) {
		instances, failure := s.ec2Instances(r, []string{id})
		if failure != nil {
			return nil, failure
		}
		if r.call.Latest && instances[0].spec.Xen {
			return nil, badRequest("UnsupportedOperation", "The latest console output is only supported on Nitro instances.")
		}
		return struct {
			ID        string    `xml:"instanceId"`
			Timestamp time.Time `xml:"timestamp"`
			Output    string    `xml:"output,omitempty"`
		}{
			id, time.Now().UTC().Truncate(time.Second), base64.StdEncoding.EncodeToString([]byte(instances[0].ConsoleOutput())),
		}, nil
	}
}
