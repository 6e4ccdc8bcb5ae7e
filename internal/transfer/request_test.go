package transfer

import "testing"

func TestSplitOperand(t *testing.T) {
	for _, test := range []struct{ operand, goos, remote, path string }{
		{"me@web:", "linux", "me@web", "."},
		{"me@web:~/a:b", "linux", "me@web", "a:b"},
		{`me@win:C:\Users\me\`, "linux", "me@win", "/C:/Users/me/"},
		{"me@win:/C:/x", "linux", "me@win", "/C:/x"},
		{`me@web:back\slash`, "linux", "me@web", `back\slash`},
		{"./a:b", "linux", "", "./a:b"},
		{`C:\x`, "windows", "", `C:\x`},
		{`\\?\C:\x`, "windows", "", `\\?\C:\x`},
		{`corp\me@win:D:\x`, "windows", `corp\me@win`, "/D:/x"},
	} {
		if remote, path := splitOperand(test.operand, test.goos); remote != test.remote || path != test.path {
			t.Errorf("%+v: got %q and %q", test, remote, path)
		}
	}
}

// Records that users have must open in every later release.
