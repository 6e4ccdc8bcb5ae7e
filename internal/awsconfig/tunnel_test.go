package awsconfig

import "testing"

func TestProxyFor(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "proxy.test:3128")
	t.Setenv("NO_PROXY", ".vpce.test,10.0.0.0/8")
	for address, proxied := range map[string]bool{"ssm.aws.test:443": true, "ssm.vpce.test:443": false, "10.1.2.3:443": false} {
		via, err := proxyFor(address)
		if err != nil || (via != nil) != proxied || proxied && via.Host != "proxy.test:3128" {
			t.Errorf("%s: %v, %v", address, via, err)
		}
	}
}
