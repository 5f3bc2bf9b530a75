// Package driver binds the few calls of NVIDIA's driver API that Quell uses.
//
// By default it loads the driver at run time (libcuda.so.1, or nvcuda.dll on
// Windows) and needs neither cgo nor the CUDA toolkit. Under the build tag cu,
// contexts, device memory and copies go through gorgonia.org/cu instead, so that
// a program that already uses that package shares them: a [Pointer] converts to
// a cu.DevicePtr. That build needs cgo and the CUDA 12 headers, and cu ends the
// process at start-up if there is no GPU.
//
// # Conventions
//
// Call [Init] first. A context is current on an OS thread, not in a goroutine:
// call [runtime.LockOSThread], then [Context.SetCurrent], before anything that
// is not a question about a [Device].
//
// Work on a [Stream] is asynchronous, so a kernel's fault is reported by a later
// call, and by every call after that. Launches, copies, events and waits
// allocate nothing.
//
// Every kernel takes one struct by value; see [Launch].
//
// A failed call returns an [*Error], which [errors.Is] matches against a [Code].
// A call that the installed driver is too old to have fails with [DriverTooOld].
package driver
