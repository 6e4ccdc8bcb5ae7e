package connect

import (
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

func TestOtherKeyFiles(t *testing.T) {
	for _, test := range []struct {
		options settings.Options
		want    []string
	}{
		{settings.Options{KeyType: keys.Ed25519}, []string{"~/.ssh/ssm-proxy/id-rsa"}},
		{settings.Options{KeyType: keys.RSA}, []string{"~/.ssh/ssm-proxy/id"}},
		{settings.Options{Identity: "/keys/mine"}, nil},
	} {
		if got := otherKeyFiles(test.options); !slices.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
