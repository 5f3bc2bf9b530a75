//go:build amd64 || arm64

package driver

import (
	"syscall"

	"golang.org/x/sys/windows"
)

func openLibrary() (find func(name string) uintptr, err error) {
	// Searching System32 alone keeps a DLL in the working folder from posing as the driver.
	library, err := windows.LoadLibraryEx("nvcuda.dll", 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	return func(name string) uintptr {
		address, _ := windows.GetProcAddress(library, name)
		return address
	}, err
}

//go:uintptrescapes
func invoke(address uintptr, args ...uintptr) Code {
	result, _, _ := syscall.SyscallN(address, args...)
	return Code(int32(result))
}
