package metadata

import (
	"context"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// AddDetails adds what only this system tells of a local file.
func AddDetails(described *plan.Info, info fs.FileInfo) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		described.UID, described.GID = stat.Uid, stat.Gid
		described.Accessed, described.Changed = stat.Atim.Nano(), stat.Ctim.Nano()
	}
}

// Same reports whether two local files are known to be alike.
func Same(_ context.Context, a, b string) bool {
	ofA, errA := readMetadata(a)
	ofB, errB := readMetadata(b)
	return errA == nil && errB == nil && reflect.DeepEqual(ofA, ofB)
}

// metadata is what linuxComparison compares on an instance.
type metadata struct {
	linked     bool
	flags      uint32
	attributes map[string]string // ACLs and the SELinux label among them
}

// maxAttribute is Linux's limit for a value, and for the list of names.
const maxAttribute = 64 << 10

func readMetadata(name string) (metadata, error) {
	opened, err := os.Open(name)
	if err != nil {
		return metadata{}, err
	}
	defer func() { _ = opened.Close() }()
	fd := int(opened.Fd())
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return metadata{}, err
	}
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // Not every disk has them.
	read := metadata{linked: stat.Nlink > 1, flags: flags & userFlags, attributes: map[string]string{}}

	buffer := make([]byte, maxAttribute)
	n, err := unix.Flistxattr(fd, buffer)
	if err != nil {
		return metadata{}, err
	}
	for key := range strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		if n, err = unix.Fgetxattr(fd, key, buffer); err != nil {
			return metadata{}, err
		}
		read.attributes[key] = string(buffer[:n])
	}
	return read, nil
}
