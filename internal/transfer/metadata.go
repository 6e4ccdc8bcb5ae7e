package transfer

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
)

// SFTP shows a file's owner, group and mode. A rename also discards the old file's ACL, extended
// attributes (which include its SELinux label), flags and hard links. The scripts here compare
// those, for each pair of files, and print "same" or another word.

// userFlags are the inode flags that chattr sets, without those that describe the layout on disk.
const userFlags = 0x008380ff

// linuxComparison is in Python because cloud-init puts that on nearly every image, while few have getfattr.
var linuxComparison = fmt.Sprintf(`import fcntl, os, sys
def facts(name):
 with open(name) as file:
  try: flags = int.from_bytes(fcntl.ioctl(file, 0x80086601, bytes(8))[:4], sys.byteorder) & %#x # FS_IOC_GETFLAGS
  except OSError: flags = 0
 return os.stat(name).st_nlink, flags, {key: os.getxattr(name, key) for key in os.listxattr(name)}
for old, new in zip(sys.argv[1::2], sys.argv[2::2]):
 try: print('same' if facts(old) == facts(new) else 'different')
 except OSError: print('unknown')`, userFlags)

// macComparison keeps the link count and flags from the first line of ls, and the further lines,
// which list attributes and ACL entries. macOS itself tags files with their provenance.
const macComparison = `keep='NR == 1 { print $2, $5 } NR > 1 && $1 != "com.apple.provenance"'
facts() { ls -ldnqeO@ -- "$1" | awk "$keep"; }
same() { old=$(facts "$1") && [ -n "$old" ] && [ "$old" = "$(facts "$2")" ]; }
while [ $# -gt 0 ]; do same "$1" "$2" && echo same || echo different; shift 2; done`

var comparisonScript = `[ "$(uname)" = Darwin ] || exec python3 -ISc ` +
	openssh.QuoteShell("exec("+strconv.Quote(linuxComparison)+")") + ` "$@"` + "\n" + macComparison

func (r remote) sameMetadata(ctx context.Context, a, b string) (bool, error) {
	verdict, err := r.comparisons.ask(ctx, r, a, b)
	if errors.Is(err, errNoCommands) {
		return false, nil
	}
	return verdict == "same", err
}
