// Package metadata tells whether a rename over a file would lose anything. SFTP shows a file's owner,
// group and mode. A rename also discards its ACL, extended attributes (which include its SELinux label),
// flags and hard links. Only the two files are compared: their folder's ACL counts as far as they inherit it.
package metadata

import (
	"fmt"
	"strconv"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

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

// Comparison is a shell script for either system. For each pair of files, it prints "same" or another word.
var Comparison = `[ "$(uname)" = Darwin ] || exec python3 -ISc ` +
	safetext.QuoteShell("exec("+strconv.Quote(linuxComparison)+")") + ` "$@"` + "\n" + macComparison
