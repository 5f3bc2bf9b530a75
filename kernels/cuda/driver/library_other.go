//go:build !(linux || windows) || !(amd64 || arm64) || android

package driver

import (
	"fmt"
	"runtime"
)

func openLibrary() (find func(name string) uintptr, err error) {
	return nil, fmt.Errorf("there is none for %s/%s", runtime.GOOS, runtime.GOARCH)
}

func invoke(uintptr, ...uintptr) Code { return NotSupported }
