// Package data reads labelled images and serves them in batches.
//
// A data set is a folder of class folders; or a folder that holds train/ and
// perhaps val/ and test/; or a folder of IDX files; or a table of paths and
// labels. Each image may have a clean partner and a group. [OpenTraining] and
// [OpenTest] decode it once into a cache on disk and return it as a [Set]. A
// [Loader] draws training batches from a set, and [Set.Fill] reads it in order.
//
// Batches hold the stored pixels, uint8 and channels last. Warping, noise and
// standardising happen on the device, in [kernels.Augment]; this package only
// draws the [kernels.Sample] that directs them.
//
// Nothing here has a random state. Each draw is a function of a seed and a
// position, so a position is all that a run must keep in order to resume.
package data
