// Package nn defines, trains and runs image classifiers that may also restore
// their input, on any [kernels.Device].
//
// A [Spec] names an architecture and says what it is for. A [Model] is a Spec
// with values for its parameters; it lives on the host, never changes, and is
// what a model file holds. A [Trainer] puts a Model on a device, improves it a
// step at a time and hands back snapshots. A [Predictor] only runs one.
//
// An architecture is a function that strings layers together with a [Builder];
// [Register] adds one beside the two NANet presets. The layers are the gorgonia
// ops of package ops, and gorgonia.Grad gives their gradients. For each batch
// size in use, the graph is compiled once into a flat list of kernel calls by
// package plan.
//
// Images are channels-last, [N, height, width, channels]. Inside the network
// they are standardised by the Spec's Mean and Std; outside they are uint8, or
// float32 on [0, 1].
package nn
