package page

import (
	"bytes"
	"encoding/base64"
	"html/template"
	"image"
	"image/jpeg"
	"image/png"

	"github.com/disintegration/imaging"
)

// These bound what one picture adds to a page. One that is larger as a PNG becomes a JPEG.
const (
	maxImagePixels = 1 << 17
	maxPNGBytes    = 32 << 10
)

// Image is a picture with a caption. A large one is scaled down.
type Image struct {
	Caption string
	image.Image
}

// Card is a few pictures that belong together, side by side, and some text.
type Card struct {
	Title  string
	Images []Image
	Lines  []string
}

// Gallery adds cards, as many to a row as fit.
func (p *Page) Gallery(cards ...Card) {
	views, width := make([]map[string]any, len(cards)), 0.0
	for i, card := range cards {
		images := make([]map[string]any, len(card.Images))
		for j, one := range card.Images {
			size := one.Bounds().Size()
			for size.X*size.Y > maxImagePixels {
				size = image.Pt(max(size.X*7/8, 1), max(size.Y*7/8, 1))
			}
			if size != one.Bounds().Size() {
				one.Image = imaging.Resize(one.Image, size.X, size.Y, imaging.Box)
			}
			images[j] = map[string]any{"Caption": one.Caption, "Source": p.embed(one.Image)}
			width = max(width, 6.5*float64(len(card.Images))*min(max(float64(size.X)/float64(size.Y), 1), 3))
		}
		views[i] = map[string]any{"Title": card.Title, "Images": images, "Lines": card.Lines}
	}
	p.add("gallery", map[string]any{"Cards": views, "Width": int(max(width, 9))})
}

func (p *Page) embed(img image.Image) template.URL {
	var encoded bytes.Buffer
	p.fail(png.Encode(&encoded, img))
	kind := "png"
	if _, exact := img.(*image.Paletted); !exact && encoded.Len() > maxPNGBytes {
		encoded.Reset()
		kind = "jpeg"
		p.fail(jpeg.Encode(&encoded, img, &jpeg.Options{Quality: 85}))
	}
	return template.URL("data:image/" + kind + ";base64," + base64.StdEncoding.EncodeToString(encoded.Bytes()))
}
