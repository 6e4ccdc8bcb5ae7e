package forward

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestParseSpec(t *testing.T) {
	for text, want := range map[string]Spec{
		"1:2":                 {"localhost", 1, "", 2, "", "", false},
		"0:db.internal:2":     {"localhost", 0, "db.internal", 2, "", "", false},
		"1:localhost:2":       {"localhost", 1, "", 2, "", "", false},
		"1:[::1]:2":           {"localhost", 1, "", 2, "", "", false},
		"1:127.0.0.2:2":       {"localhost", 1, "127.0.0.2", 2, "", "", false},
		"0.0.0.0:1:2":         {"0.0.0.0", 1, "", 2, "", "", false},
		"*:1:db:2":            {"", 1, "db", 2, "", "", false},
		":1:2":                {"", 1, "", 2, "", "", false},
		"[::1]:1:[fd00::5]:2": {"::1", 1, "fd00::5", 2, "", "", false},

		"1:rds:2":               {"localhost", 1, "rds", 2, "", "", false},
		"rds:1:rds:2":           {"rds", 1, "rds", 2, "", "", false},
		"1:2:rds:3":             {"1", 2, "rds", 3, "", "", false},
		"1:rds:orders":          {"localhost", 1, "rds:orders", 0, "orders", "", false},
		"0:rds:Orders-2:5433":   {"localhost", 0, "rds:Orders-2", 5433, "Orders-2", "", false},
		"*:1:rds:orders/reader": {"", 1, "rds:orders/reader", 0, "orders/reader", "", false},
		"[::1]:1:rds:rds:2":     {"::1", 1, "rds:rds", 2, "rds", "", false},
		"1:eks:prod":            {"localhost", 1, "eks:prod", 0, "", "prod", false},
	} {
		if got, err := ParseSpec(text); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "1", "1:0", "65536:1", "1:db", "1:*:2", "a:b:1:c:2", "1:a b:2", "1:2\n", "**:1:2", "*db:1:2",
		"rds:orders", "1:rds:", "1:rds:orders:", "1:rds:orders:0", "1:rds:orders:65536", "65536:rds:a", "1:rds:a/b",
	} {
		if got, err := ParseSpec(text); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

// FuzzParseSpec checks that whatever is accepted is usable, takes its ports from the text,
// is open to other machines only on request, and means the same when written out in full.
func FuzzParseSpec(f *testing.F) {
	for _, seed := range []string{"1:2", "0:db.internal:2", "*:1:db:2", ":1:2", "[::1]:1:[fd00::5]:2", "1:2:3"} {
		f.Add(seed)
	}
	f.Add("1:rds:orders")
	f.Add(":1:rds:orders:2")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := ParseSpec(text)
		if err != nil || spec.Cluster != "" {
			return
		}
		if spec.Database != "" && spec.Port == 0 {
			text += ":1"
			spec.Port = 1
		}
		if spec.LocalPort < 0 || spec.LocalPort > 65535 || spec.Port < 1 || spec.Port > 65535 {
			t.Fatalf("%q has the ports of %+v", text, spec)
		}
		if last, _ := strconv.Atoi(text[strings.LastIndex(text, ":")+1:]); last != spec.Port {
			t.Fatalf("%q leads to port %d", text, spec.Port)
		}
		if strings.ContainsAny(spec.Bind+spec.Host, "[]* \r\n") {
			t.Fatalf("%q has the hosts of %+v", text, spec)
		}
		if spec.Bind == "" && !strings.HasPrefix(text, ":") && !strings.HasPrefix(text, "*:") {
			t.Fatalf("%q listens on every interface", text)
		}
		if spec.Bind != "" && spec.Bind != "localhost" && !strings.HasPrefix(text, spec.Bind+":") &&
			!strings.HasPrefix(text, "["+spec.Bind+"]:") {
			t.Fatalf("%q listens on %q", text, spec.Bind)
		}
		full := fmt.Sprintf("%s:%d:%s:%d", bracketed(spec.Bind), spec.LocalPort, bracketed(spec.Host), spec.Port)
		if spec.Database != "" {
			full = fmt.Sprintf("%s:%d:rds:%s:%d", bracketed(spec.Bind), spec.LocalPort, spec.Database, spec.Port)
		}
		if again, err := ParseSpec(full); err != nil || again != spec {
			t.Fatalf("%q is %+v, but %q is %+v, %v", text, spec, full, again, err)
		}
	})
}

func bracketed(host string) string {
	if strings.ContainsAny(host, ":%") {
		return "[" + host + "]"
	}
	return host
}
