package standin

import (
	"fmt"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// install loads the library. From then on the dynamic linker answers a request
// for libcuda.so.1 with it, unless it had loaded another before.
func install(library string) error {
	_, err := purego.Dlopen(library, purego.RTLD_NOW)
	return err
}

// control calls one of the stand-in's own functions.
func control(name, argument string) error {
	library, err := purego.Dlopen(libraryName, purego.RTLD_LAZY)
	if err != nil {
		return err
	}
	address, err := purego.Dlsym(library, name)
	if err != nil {
		return fmt.Errorf("this process loaded another CUDA driver before the stand-in: %w", err)
	}
	var function func(argument string) int32
	purego.RegisterFunc(&function, address)
	code := function(argument)
	if code == 0 {
		return nil
	}
	var explain func(code int32, text **byte) int32
	var text *byte
	purego.RegisterLibFunc(&explain, library, "cuGetErrorString")
	explain(code, &text)
	return fmt.Errorf("%s: %s", name, unix.BytePtrToString(text))
}
