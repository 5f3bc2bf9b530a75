package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/onnx"
	"github.com/quell/quell/train"
)

type exportCommand struct {
	Model string `arg:"" help:"A run folder or a model file."`
	ONNX  string `name:"onnx" required:"" placeholder:"FILE.onnx" help:"The file to write."`
}

func (*exportCommand) Help() string { return "Example: quell export run --onnx model.onnx" }

// Validate keeps a slip of the shell's completion from replacing the model itself.
func (c *exportCommand) Validate() error {
	if _, err := os.Stat(c.ONNX); err == nil && !strings.EqualFold(filepath.Ext(c.ONNX), ".onnx") {
		return fmt.Errorf("--onnx would replace %s: give a new name, or one that ends in .onnx", c.ONNX)
	}
	return nil
}

func (c *exportCommand) Run(out *output) error {
	model, err := train.LoadModel(c.Model)
	if err != nil {
		return err
	}
	if err := checkpoints.WriteFile(c.ONNX, func(w io.Writer) error { return onnx.Write(w, model) }); err != nil {
		return err
	}
	spec := model.Spec()
	result := map[string]any{"onnx": c.ONNX, "channels": spec.Channels, "height": spec.Height, "width": spec.Width, "classes": spec.Classes}
	return show(out, result, func(w io.Writer, _ map[string]any) error {
		_, err := fmt.Fprintf(w, "%s takes images as float32 [batch, %d, %d, %d] on [0, 1], and gives logits of %d classes\n",
			c.ONNX, spec.Channels, spec.Height, spec.Width, len(spec.Classes))
		return err
	})
}
