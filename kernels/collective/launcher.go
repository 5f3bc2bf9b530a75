package collective

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/quell/quell/kernels/collective/internal/mpi"
)

// LibraryEnv is the environment variable that names the MPI library, where the
// usual names do not find the right one. The value "off" makes each process that
// a launcher starts work on its own.
const LibraryEnv = "QUELL_MPI"

// launcher is the program that started this process, as its variables describe it.
type launcher struct {
	name       string
	rank, size int
	libraries  []string // the likeliest first
	remedy     string   // for a library that does not hear from it
	// doubtful is set for an srun with no sign of a plug-in for MPI. Few libraries
	// start without one, and Open MPI then ends the process before Quell can say why.
	doubtful bool
}

// detect returns the innermost launcher: mpirun may itself run under srun. Its
// size is 1 if there is none.
func detect(getenv func(string) string) launcher {
	const ownLibrary = "set " + LibraryEnv + " to the path of the library that belongs to the launcher"
	const slurmPlugin = "give srun the --mpi= that the library was built for (pmix or pmi2; `srun --mpi=list` shows them), or " + ownLibrary
	openMPIFirst, mpichFirst := slices.Concat(mpi.OpenMPI, mpi.MPICH), slices.Concat(mpi.MPICH, mpi.OpenMPI)
	pmi := launcher{name: "mpiexec", libraries: mpichFirst, remedy: ownLibrary}
	if getenv("MPI_LOCALNRANKS") == "" && getenv("SLURM_STEP_NUM_TASKS") != "" { // Hydra sets the first
		pmi.name, pmi.remedy = "srun", slurmPlugin
	}
	alone := launcher{size: 1}
	if getenv(LibraryEnv) == "off" {
		return alone
	}
	for _, kind := range []struct {
		rank, size string
		launcher
	}{
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", launcher{name: "mpirun", libraries: openMPIFirst, remedy: ownLibrary}},
		{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", launcher{name: "mpirun_rsh", libraries: mpichFirst, remedy: ownLibrary}},
		{"PMI_RANK", "PMI_SIZE", pmi},
		// SLURM_NTASKS would not do: a batch script has it too, and is one process.
		{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", launcher{name: "srun", libraries: openMPIFirst, remedy: slurmPlugin, doubtful: getenv("PMIX_RANK") == ""}},
	} {
		l := kind.launcher
		var errRank, errSize error
		l.rank, errRank = strconv.Atoi(getenv(kind.rank))
		l.size, errSize = strconv.Atoi(getenv(kind.size))
		if errRank != nil || errSize != nil {
			continue
		}
		if l.name == "srun" && getenv("SLURM_PTY_PORT") != "" {
			return alone // a command typed into the one shell of srun --pty
		}
		return l
	}
	return alone
}

// load opens the first of the launcher's libraries that is there.
func (l launcher) load() (*mpi.Library, error) {
	names := append(l.libraries, "libmpi.so")
	if name := os.Getenv(LibraryEnv); name != "" {
		names = []string{name}
	}
	var errs []error
	for _, name := range names {
		library, err := mpi.Load(name)
		if err == nil {
			return library, nil
		}
		errs = append(errs, err)
	}
	return nil, fmt.Errorf("%s started %d processes, and no MPI library can be loaded to join them: install Open MPI or MPICH, "+
		"add its lib folder to LD_LIBRARY_PATH, or set %s to the library's path (or to off, if each process has a job of its own)\n%w",
		l.name, l.size, LibraryEnv, errors.Join(errs...))
}

// check reports a library that the launcher could not talk to. It makes each
// process a world of its own, and says nothing.
func (l launcher) check(library *mpi.Library, all mpi.Comm) error {
	if size := all.Size(); size != l.size {
		return fmt.Errorf("%s started %d processes, but %s sees %d, so the two do not work together: %s", l.name, l.size, library.Version, size, l.remedy)
	}
	return nil
}
