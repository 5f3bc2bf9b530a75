// Package mpitest starts programs under a real MPI launcher, for tests. The ranks
// stay on this machine, talk through shared memory and the loopback interface,
// may outnumber the cores, and may run as root.
package mpitest

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Launcher is an MPI's way to start ranks.
type Launcher struct {
	Name     string
	programs []string // its possible names
	says     string   // in answer to --version
	flags    func(ranks string) []string
	// RankEnv is the variable in which it tells a process its rank.
	RankEnv string
}

// The launchers.
var (
	OpenMPI = Launcher{
		Name: "Open MPI", programs: []string{"mpirun.openmpi", "mpirun"}, says: "open-mpi", RankEnv: "OMPI_COMM_WORLD_RANK",
		flags: func(ranks string) []string {
			return []string{
				"--allow-run-as-root", "--host", "localhost:" + ranks, "--oversubscribe", "--bind-to", "none",
				"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
				"--mca", "mpi_yield_when_idle", "1", "--mca", "odls_base_sigkill_timeout", "0",
			}
		},
	}
	MPICH = Launcher{
		Name: "MPICH", programs: []string{"mpiexec.mpich", "mpiexec.hydra"}, says: "HYDRA", RankEnv: "PMI_RANK",
		flags: func(string) []string {
			return []string{"-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"}
		},
	}
)

// Each runs test under each launcher that is installed, and says which are not.
func Each(t *testing.T, test func(*testing.T, Launcher)) {
	for _, l := range []Launcher{OpenMPI, MPICH} {
		t.Run(l.Name, func(t *testing.T) { test(t, l) })
	}
}

// Command returns the command that starts ranks copies of a program, with the
// arguments after it. It skips the test if the launcher is not installed, and
// stops a job that still runs after three minutes.
func (l Launcher) Command(t testing.TB, ranks int, program ...string) *exec.Cmd {
	t.Helper()
	at := slices.IndexFunc(l.programs, func(name string) bool {
		version, _ := exec.CommandContext(t.Context(), name, "--version").Output()
		return strings.Contains(string(version), l.says)
	})
	if at < 0 {
		t.Skipf("%s is not installed", l.Name)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	count := strconv.Itoa(ranks)
	command := exec.CommandContext(ctx, l.programs[at], slices.Concat(l.flags(count), []string{"-np", count}, program)...)
	// The launcher passes this signal on, where a kill would orphan the ranks.
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	// These keep MPICH off the network, whether it is built on UCX or on libfabric.
	command.Env = append(os.Environ(), "UCX_TLS=self,sm", "FI_PROVIDER=sockets", "FI_SOCKETS_IFACE=lo")
	return command
}
