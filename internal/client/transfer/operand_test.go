package transfer

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseOperand(t *testing.T) {
	for _, test := range []struct{ operand, goos, remote, path string }{
		{"me@web:", "linux", "me@web", "."},
		{"me@web:~/a:b", "linux", "me@web", "a:b"},
		{"web:a:b", "linux", "web", "a:b"},
		{`me@win:C:\Users\me\`, "linux", "me@win", "/C:/Users/me/"},
		{"me@win:/C:/x", "linux", "me@win", "/C:/x"},
		{`me@web:back\slash`, "linux", "me@web", `back\slash`},
		{"me@web:~//", "linux", "me@web", "."},
		{"scp://me@web:2222/a%20b*", "linux", "me@web", "a b*"},
		{"scp://me@web//etc/hosts", "linux", "me@web", "/etc/hosts"},
		{"me@[asg:Web]:/a]:b", "linux", "me@asg:Web", "/a]:b"},
		{"[any.asg:web.ssm]:", "windows", "any.asg:web.ssm", "."},
		{"./[a:b]:c", "linux", "", "./[a:b]:c"},
		{"./a:b", "linux", "", "./a:b"},
		{`C:\x`, "windows", "", `C:\x`},
		{`\\?\C:\x`, "windows", "", `\\?\C:\x`},
		{`corp\me@win:D:\x`, "windows", `corp\me@win`, "/D:/x"},

		{"Owner=ann@example.com:f", "linux", "Owner=ann@example.com", "f"},
		{"me@Owner=ann@example.com:f", "linux", "me@Owner=ann@example.com", "f"},
		{"Env=prod,Role=web:f", "linux", "Env=prod,Role=web", "f"},
		{"Role=db:/logs/12:00", "linux", "Role=db", "/logs/12:00"},
		{`Role=win:C:\x`, "linux", "Role=win", "/C:/x"},
		{"me@[Role=db:primary]:f", "linux", "me@Role=db:primary", "f"},
		{"[aws:cloudformation:stack-name=shop]:f", "linux", "aws:cloudformation:stack-name=shop", "f"},
		{"[Stack/Bastion]:f", "linux", "Stack/Bastion", "f"},
		{"[web]:f", "linux", "web", "f"},
		{"asg:Web:", "linux", "asg:Web", "."},
		{"me@any.ASG:shop/Web.prod.ssm:a:b", "linux", "me@any.ASG:shop/Web.prod.ssm", "a:b"},
		{"asg:./Web:f", "linux", "asg", "./Web:f"},
	} {
		got, err := parseOperand(test.operand, test.goos)
		if err != nil || got.remote != test.remote || got.path != test.path {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestOperandsAreNeverGuessed(t *testing.T) {
	for command, want := range map[string]string{
		"Team=data/etl:f .":                     "Team=data/etl false [f] .",
		"f me@kubernetes.io/role=node:/tmp":     "me@kubernetes.io/role=node true [f] /tmp",
		"day=1/12:00.log web:":                  "web true [day=1/12:00.log] .",
		"web:f day=1/12:00.log":                 "web false [f] day=1/12:00.log",
		"Team=data/etl:f day=1/12:00.log":       "cannot copy",
		"Stack/Bastion:f .":                     "cannot copy",
		"f asg:Web":                             "a group with no path",
		"me@any.asg:Web/logs .":                 "a group with no path",
		"f Role=db:primary:/tmp":                "which colon",
		"f me@Owner=ann@example.com:team:/tmp":  "which colon",
		"f Docs=https://example.com/shop:/tmp":  "which colon",
		"f Arn=arn:aws:iam::1:role/deploy:/tmp": "which colon",
		"f scp://asg:Web/tmp":                   "not a valid URI",
	} {
		var r Request
		err := r.ParseOperands(strings.Fields(command), "linux")
		got := fmt.Sprint(r.Remote, " ", r.Upload, " ", r.Sources, " ", r.Destination)
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v", command, got, err)
		}
	}
}
