package statedir

import "golang.org/x/sys/windows"

// BelongsToAnother reports whether another user owns a file. An administrator's own files belong to the group.
func BelongsToAnother(path string) bool {
	security, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return false
	}
	owner, _, _ := security.Owner()
	we, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil || owner == nil || owner.Equals(we.User.Sid) {
		return false
	}
	return !owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) && !owner.IsWellKnown(windows.WinLocalSystemSid)
}
