package process

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Arguments returns those of a process, starting with the program, or nil if they cannot be read.
func Arguments(id int) []string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_INFORMATION|windows.PROCESS_VM_READ, false, uint32(id))
	if err != nil {
		return nil
	}
	defer func() { _ = windows.CloseHandle(process) }()
	line, found := commandLineOf(process)
	if !found {
		return nil
	}
	arguments, _ := windows.DecomposeCommandLine(line)
	return arguments
}

// commandLineOf follows the pointers from a process's environment block. The structures are declared here
// because an address in another process must never be held as a Go pointer.
func commandLineOf(process windows.Handle) (string, bool) {
	var basics struct {
		_, block uintptr
		_        [4]uintptr
	}
	if windows.NtQueryInformationProcess(
		process, windows.ProcessBasicInformation, unsafe.Pointer(&basics), uint32(unsafe.Sizeof(basics)), nil,
	) != nil {
		return "", false
	}
	const (
		parametersOffset = unsafe.Offsetof(windows.PEB{}.ProcessParameters)
		lineOffset       = unsafe.Offsetof(windows.RTL_USER_PROCESS_PARAMETERS{}.CommandLine)
	)
	var parameters uintptr
	var line struct {
		bytes, _ uint16
		address  uintptr
	}
	read := func(address uintptr, into unsafe.Pointer, size uintptr) bool {
		return windows.ReadProcessMemory(process, address, (*byte)(into), size, nil) == nil
	}
	if !read(basics.block+parametersOffset, unsafe.Pointer(&parameters), unsafe.Sizeof(parameters)) ||
		!read(parameters+lineOffset, unsafe.Pointer(&line), unsafe.Sizeof(line)) {
		return "", false
	}
	text := make([]uint16, line.bytes/2+1)
	found := read(line.address, unsafe.Pointer(&text[0]), uintptr(line.bytes))
	return windows.UTF16ToString(text), found
}
