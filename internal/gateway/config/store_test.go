package config

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

func parseWith(settings string) (*Config, error) {
	return Parse([]byte("listen: :22\nstate_dir: /state\naudit_log: /log\n" + settings))
}

func TestAStoreIsABucketAndAPrefix(t *testing.T) {
	for text, want := range map[string]value.Store{
		"s3://my.bucket":  {Bucket: "my.bucket"},
		"s3://bucket/":    {Bucket: "bucket"},
		"s3://bucket/a/b": {Bucket: "bucket", Prefix: "a/b"},
		"s3://bucket/a/":  {Bucket: "bucket", Prefix: "a"},
	} {
		config, err := parseWith("store: " + text)
		if err != nil || config.Store != want {
			t.Fatalf("%s: %v", text, err)
		}
		if warnings := strings.Join(config.Warnings(), "\n"); !strings.Contains(warnings, "host_key") {
			t.Errorf("with no host key to share: %q", warnings)
		}
	}
}

func TestBadSettingsOfTheStoreAreRefusedWithTheirLine(t *testing.T) {
	for _, setting := range []string{
		"store: /mnt/shared", `store: ""`, "store: s3://", "store: s3://Bucket", "store: s3://bucket/../up",
		"store: s3://bucket/a//b", "store: s3://bucket?region=eu-west-1", "store: https://bucket.s3.amazonaws.com",
		"recordings: {max_size: 0MiB}", "recordings: {max_size: 100}", "recordings: {when_full: stop}",
		"recordings: {notice: never}", "recordings: {keep_days: 90d}", "recordings: {keep_days: 999999}",
		"recordings: {spool: 1MiB, spool_per_user: 2MiB}",
	} {
		if _, err := parseWith(setting); err == nil || !strings.HasPrefix(err.Error(), "line 4: ") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}
