package collective

import (
	"runtime"
	"strings"
	"testing"
)

func TestDetect(t *testing.T) {
	const batch = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0 "
	const step = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 "
	for _, test := range []struct {
		environment, name string
		rank, size        int
		library           string
	}{
		{"", "", 0, 1, ""},
		{batch, "", 0, 1, ""},
		{step + "SLURM_PTY_PORT=4000", "", 0, 1, ""},
		{step + "QUELL_MPI=off", "", 0, 1, ""},
		{"PMI_RANK=0 PMI_SIZE=many", "", 0, 1, ""},
		{step, "srun", 5, 8, "libmpi.so.40"},
		{step + "PMIX_RANK=5", "srun", 5, 8, "libmpi.so.40"},
		{step + "PMI_RANK=5 PMI_SIZE=8", "srun", 5, 8, "libmpi.so.12"},
		{"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3", "mpirun", 1, 3, "libmpi.so.40"},
		{step + "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", "mpirun", 0, 1, "libmpi.so.40"},
		{step + "PMI_RANK=2 PMI_SIZE=16 MPI_LOCALNRANKS=2", "mpiexec", 2, 16, "libmpi.so.12"},
	} {
		variables := map[string]string{}
		for setting := range strings.FieldsSeq(test.environment) {
			name, value, _ := strings.Cut(setting, "=")
			variables[name] = value
		}
		l := detect(func(name string) string { return variables[name] })
		if l.name != test.name || l.rank != test.rank || l.size != test.size || append(l.libraries, "")[0] != test.library ||
			l.doubtful != (test.environment == step) {
			t.Errorf("%q gave %+v", test.environment, l)
		}
	}
}

func TestNoLibraryIsAnError(t *testing.T) {
	t.Setenv("PMI_RANK", "1")
	t.Setenv("PMI_SIZE", "2")
	for _, library := range []string{"libabsent.so", "libc.so.6"} {
		t.Setenv(LibraryEnv, library)
		if _, _, err := Join(t.Context()); err == nil || !strings.Contains(err.Error(), "install Open MPI or MPICH") || !strings.Contains(err.Error(), library) {
			t.Errorf("with %s: %v", library, err)
		}
	}
}

func TestSharesCoverEachThingOnce(t *testing.T) {
	for size := 1; size <= 20; size++ {
		for total := range 50 {
			next := 0
			for rank := range size {
				first, count := (&World{place: place{rank: rank, size: size}}).Share(total)
				if first != next || count != total/size && count != total/size+1 {
					t.Fatalf("of %d, rank %d of %d has %d from %d, after %d", total, rank, size, count, first, next)
				}
				next += count
			}
			if next != total {
				t.Fatalf("%d shares of %d come to %d", size, total, next)
			}
		}
	}
}

func TestRanksDivideTheCoresThatTheyShare(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for want, all := range map[int][]byte{8: {0xff, 0, 0, 0xff}, 4: {0xff, 0, 0xff, 0, 0, 0xff}, 2: {0xff, 0, 0xff, 0, 0xff, 0}} {
		if got := threadsFor(all[:2], all); got != want {
			t.Errorf("cores %x gave %d threads, want %d", all, got, want)
		}
	}
}
