package statedir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// createDraft makes a private file with a new name. A file that took its folder's access list could be
// open to others, and ssh would then refuse it as a key or a configuration.
func createDraft(dir string) (*os.File, error) {
	path := filepath.Join(dir, draftPrefix+rand.Text())
	handle, err := createPrivate(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

func createPrivate(path string) (windows.Handle, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return 0, err
	}
	// Nothing is inherited, and full access goes to the three that ssh allows: the user, SYSTEM and Administrators.
	access, err := windows.SecurityDescriptorFromString(
		"D:P(A;;FA;;;" + user.User.Sid.String() + ")(A;;FA;;;SY)(A;;FA;;;BA)")
	if err != nil {
		return 0, err
	}
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, err
	}
	attributes := windows.SecurityAttributes{SecurityDescriptor: access}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	return windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, &attributes, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL, 0)
}

// Rename is [os.Rename], but waits a little for whoever has either file open. Windows refuses
// meanwhile, and another login or a virus scanner often has.
func Rename(from, to string) error {
	deadline := time.Now().Add(renameTimeout)
	for {
		err := os.Rename(from, to)
		isBusy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !isBusy || time.Now().After(deadline) {
			return err
		}
		time.Sleep(lockPoll)
	}
}

// renameTimeout outlasts the reading of a small file, and delays the report of a real refusal.
const renameTimeout = 2 * time.Second
