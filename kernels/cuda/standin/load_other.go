//go:build !linux || !amd64

package standin

func install(string) error { return ErrUnavailable }

func control(string, string) error { return ErrUnavailable }
