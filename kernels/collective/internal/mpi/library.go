// Package mpi binds the few calls of MPI that Quell uses, in either of the two
// binary interfaces: Open MPI's, and the one that MPICH shares with Intel MPI,
// MVAPICH and Cray MPICH.
//
// The library's own error handler stays in place, and ends the job on any
// failure. So only loading and starting return errors.
package mpi

import (
	"bytes"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"unsafe"

	"github.com/quell/quell/kernels/collective/internal/native"
)

// The usual names of the libraries.
var (
	OpenMPI = []string{"libmpi.so.40"}
	MPICH   = []string{"libmpi.so.12", "libmpich.so.12"}
)

// Library is a loaded MPI.
type Library struct {
	// Version is its own description, such as "Open MPI v4.1.4".
	Version string

	constants
	initThread, finalize, abort, rank, size, duplicate, splitType uintptr
	allreduce, iallreduce, ibarrier, allgather, test              uintptr

	leave, left chan struct{}
}

// constants are what the interfaces disagree on. Open MPI's handles are the
// addresses of its variables, and MPICH's are fixed numbers of 32 bits.
type constants struct {
	world, noInfo                   uintptr
	byteType, uint64s, f32s, f64s   uintptr
	sum, or                         uintptr
	inPlace, noStatus, sharedMemory uintptr
}

var mpichConstants = constants{
	world: 0x44000000, noInfo: 0x1c000000,
	byteType: 0x4c00010d, uint64s: 0x4c00083e, f32s: 0x4c00040a, f64s: 0x4c00080b,
	sum: 0x58000003, or: 0x58000008,
	inPlace: ^uintptr(0), noStatus: 1, sharedMemory: 1,
}

func openMPIConstants(find func(string) uintptr) constants {
	return constants{
		world: find("ompi_mpi_comm_world"), noInfo: find("ompi_mpi_info_null"),
		byteType: find("ompi_mpi_byte"), uint64s: find("ompi_mpi_uint64_t"), f32s: find("ompi_mpi_float"), f64s: find("ompi_mpi_double"),
		sum: find("ompi_mpi_op_sum"), or: find("ompi_mpi_op_bor"),
		inPlace: 1, noStatus: 0, sharedMemory: 0,
	}
}

// Load opens the library with that name or path.
func Load(name string) (*Library, error) {
	defer native.KeepSignals()()
	handle, err := native.Open(name, true)
	if err != nil {
		return nil, err
	}
	find := func(symbol string) uintptr {
		address := handle.Find(symbol)
		if address == 0 && err == nil {
			err = fmt.Errorf("%s has no %s, so it is not a library for MPI 3 or later", name, symbol)
		}
		return address
	}
	describe := find("MPI_Get_library_version")
	l := &Library{
		initThread: find("MPI_Init_thread"), finalize: find("MPI_Finalize"), abort: find("MPI_Abort"),
		rank: find("MPI_Comm_rank"), size: find("MPI_Comm_size"), duplicate: find("MPI_Comm_dup"), splitType: find("MPI_Comm_split_type"),
		allreduce: find("MPI_Allreduce"), iallreduce: find("MPI_Iallreduce"), ibarrier: find("MPI_Ibarrier"),
		allgather: find("MPI_Allgather"), test: find("MPI_Test"),
	}
	if err != nil {
		return nil, err
	}
	l.Version = version(describe)
	switch {
	case handle.Find("ompi_mpi_comm_world") != 0:
		l.constants = openMPIConstants(find)
	case regexp.MustCompile(`MPICH|MVAPICH|Intel`).MatchString(l.Version):
		l.constants = mpichConstants
	default:
		err = fmt.Errorf("%s is %s, which has the interface of neither Open MPI nor MPICH", name, l.Version)
	}
	return l, err
}

// version returns the first phrase of MPI_Get_library_version.
func version(describe uintptr) string {
	var text [8192]byte // MPICH's MPI_MAX_LIBRARY_VERSION_STRING; Open MPI's is less
	var length int32
	native.Call(describe, uintptr(unsafe.Pointer(&text)), uintptr(unsafe.Pointer(&length)))
	phrase := text[:max(bytes.IndexAny(text[:], ",\n\x00"), 0)]
	return strings.Join(strings.Fields(strings.Replace(string(phrase), "Version:", "", 1)), " ")
}

// Start initialises MPI, once in a process, and returns the communicator of all
// ranks. Any goroutine may then call it, each on communicators of its own. Call
// [Library.Finish] afterwards even if there is an error.
func (l *Library) Start() (Comm, error) {
	const threadMultiple = 3
	defer native.KeepSignals()()
	l.leave, l.left = make(chan struct{}), make(chan struct{})
	level := make(chan int32)
	go func() {
		runtime.LockOSThread() // the thread that starts MPI must also finish it
		defer runtime.UnlockOSThread()
		var provided int32
		native.Call(l.initThread, 0, 0, threadMultiple, uintptr(unsafe.Pointer(&provided)))
		level <- provided
		<-l.leave
		native.Call(l.finalize)
		close(l.left)
	}()
	if <-level < threadMultiple {
		return Comm{}, fmt.Errorf("%s does not offer MPI_THREAD_MULTIPLE: turn that on (MVAPICH2: MV2_ENABLE_AFFINITY=0; "+
			"Cray: MPICH_MAX_THREAD_SAFETY=multiple), or use another MPI", l.Version)
	}
	return Comm{l, l.world}, nil
}

// Finish ends MPI. Every rank calls it, with nothing in progress.
func (l *Library) Finish() {
	close(l.leave)
	<-l.left
}

// Abort ends every process of the job, this one included.
func (l *Library) Abort() { native.Call(l.abort, l.world, 1) }
