//go:build (amd64 || arm64) && !android

package driver

import "github.com/ebitengine/purego"

func openLibrary() (find func(name string) uintptr, err error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return func(name string) uintptr {
		address, _ := purego.Dlsym(library, name)
		return address
	}, err
}

//go:uintptrescapes
func invoke(address uintptr, args ...uintptr) Code {
	result, _, _ := purego.SyscallN(address, args...)
	return Code(int32(result))
}
