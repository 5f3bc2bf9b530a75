// Package train runs image classifiers from a folder of images to a report.
//
// A [Config] says what to learn and how; [Preset] gives a complete one, for the
// built-in models or for one added with [nn.Register], and [FineTuning] one
// that starts from trained weights. A run is the folder that
// [Start] fills and [Resume] goes on with. A session is one such call: it ends
// when the run does, or pauses when its context is cancelled or a limit in its
// [Options] is reached. On one kind of device, a run's results do not depend on
// how it was cut into sessions.
//
// A run's position is the number of samples that it has drawn. An epoch is as
// many samples as there are training images, and ends with the step that draws
// the last of them.
//
// [Evaluate] and [Predict] use a trained model, and [Bench] times a step.
package train
