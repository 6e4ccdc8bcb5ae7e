package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// BenchmarkSetup has an alias for each of many instances, under a `Host *` that setup must override for each.
func BenchmarkSetup(b *testing.B) {
	r := rig.New(b, sandbox.Options{})
	secondsFor := func(aliases int) float64 {
		var config strings.Builder
		for n := range aliases {
			fmt.Fprintf(&config, "Host box%d\n  HostName i-%017x\n  User user%d\n  IdentityFile ~/.ssh/key%d\n", n, n, n, n)
		}
		config.WriteString("Host *\n  AddKeysToAgent yes\n")
		path := r.Write(fmt.Sprint(aliases, "/config"), r.Localize(config.String())+r.Isolation())
		start := time.Now()
		r.Proxy("setup", "--ssh-config", path).OK()
		return time.Since(start).Seconds()
	}
	compare("setup with 1,600 aliases, and 100", "s", secondsFor(1600), secondsFor(100), "under 3 s")
}
