package train

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// peakResidentBytes returns the most memory that this process has held.
func peakResidentBytes() (int, error) {
	var counters struct { // PROCESS_MEMORY_COUNTERS
		_, _           uint32
		peakWorkingSet uintptr
		_              [7]uintptr
	}
	getInfo := windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")
	if ok, _, err := getInfo.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters)); ok == 0 {
		return 0, err
	}
	return int(counters.peakWorkingSet), nil
}
