// Package cachedir says where Quell keeps what it can work out again: decoded
// images and the times of GPU kernels.
package cachedir

import (
	"os"
	"path/filepath"
)

// Env is the environment variable that names the folder. Without it the folder
// is quell/ under [os.UserCacheDir].
const Env = "QUELL_CACHE_DIR"

// Make returns a folder of the cache, which it creates for the user alone if need be.
func Make(subfolder string) (string, error) {
	dir := os.Getenv(Env)
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(base, "quell")
	}
	dir = filepath.Join(dir, subfolder)
	return dir, os.MkdirAll(dir, 0o700)
}
