// Package collective joins the processes that mpirun, mpiexec or srun started
// into one [World]. It loads MPI at run time and only under such a launcher, so
// it needs no cgo, and a plain process needs no MPI.
//
// A process is a rank, and rank 0 is the leader. A call is collective if every
// rank must make it, in the same order. There are two kinds:
//
//   - A meeting ([Gather], [World.Any], [World.Settle]) is where ranks decide
//     things. A rank that has failed calls Settle, which takes the place of
//     whichever meeting the others come to next, and they all get its error.
//   - A sum ([kernels.Ranks]) is part of a device's program.
//
// Beside them, each rank's watch talks to the others a few times a second. It
// spreads a cancelled context to all, and ends the job if a rank stops answering.
//
// A nil *World is a world of one rank, in which all these return at once.
package collective
