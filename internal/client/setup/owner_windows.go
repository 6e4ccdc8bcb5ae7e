package setup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// copyOwner serves an administrator who sets up another user's file. What we write is private to
// ourselves, so it gets that file's access list instead. Folders inherit theirs.
func copyOwner(model, path string) error {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() || !statedir.BelongsToAnother(model) {
		return err
	}
	return copyAccessList(model, path)
}

// keepAccess gives a draft the access of the file that it will replace. Our own files stay private,
// whatever they have inherited before, since ssh refuses for every host if others can write them.
func (s *Setup) keepAccess(path string, _ fs.FileInfo, draft *os.File) error {
	if sameFile(filepath.Dir(path), s.ownDir) {
		return s.own(draft.Name())
	}
	return copyAccessList(path, draft.Name())
}

// copyAccessList copies the list exactly. SetNamedSecurityInfo would add what the folder passes on.
func copyAccessList(model, path string) error {
	const list = windows.DACL_SECURITY_INFORMATION
	security, err := windows.GetNamedSecurityInfo(model, windows.SE_FILE_OBJECT, list)
	if err != nil {
		return nil // Some file systems have no lists, and the file is then as open as any other there.
	}
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	const shared = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	file, err := windows.CreateFile(name, windows.WRITE_DAC, shared, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return nil // A share may not let us change lists, and then gives every file the same.
	}
	defer func() { _ = windows.CloseHandle(file) }()
	return ignoreUnsupported(windows.SetKernelObjectSecurity(file, list, security))
}

func ignoreUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, windows.ERROR_INVALID_FUNCTION) {
		return nil
	}
	return err
}
