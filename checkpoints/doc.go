// Package checkpoints writes files that survive a crash.
//
// [WriteFile] replaces any file atomically, [FillFolder] makes a folder of them,
// and [Lock] keeps a folder to one process. A [Checkpoint] is a JSON state with
// named blocks of bytes, in one versioned and checksummed file, and a [Store]
// keeps the newest few of them in a folder.
package checkpoints
