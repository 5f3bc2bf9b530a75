// Package page builds HTML pages that stand alone: one file, with no script and
// no request to any server. They print, and fit a phone.
//
// Every string is text, never markup. The browser sets all of it, the labels of
// plots included, so it may be in any script.
package page

import (
	_ "embed" // for the templates and the style sheet
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/quell/quell/checkpoints"
)

var (
	//go:embed page.tmpl
	markup string
	//go:embed page.css
	style string

	templates = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(markup)) })
)

// signature starts every page, and tells one from a user's own file.
const signature = `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="generator" content="Quell">`

// Page collects blocks in the order in which they are added. The first error is
// kept for [Page.Write] and [Page.Save] to return.
type Page struct {
	title, subtitle string
	sections        []string
	body            strings.Builder
	err             error
}

// New returns an empty page. The subtitle may be empty.
func New(title, subtitle string) *Page { return &Page{title: title, subtitle: subtitle} }

func (p *Page) add(block string, content any) {
	if p.err == nil {
		p.err = templates().ExecuteTemplate(&p.body, block, content)
	}
}

func (p *Page) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// Section adds a heading, and a link to it at the top of the page.
func (p *Page) Section(title string) {
	p.add("section", map[string]any{"Index": len(p.sections), "Title": title})
	p.sections = append(p.sections, title)
}

// Text adds a paragraph.
func (p *Page) Text(text string) { p.add("text", text) }

// Warning adds a paragraph that stands out.
func (p *Page) Warning(text string) { p.add("warning", text) }

// Fold puts what fill adds to the page behind a line that opens on a click.
func (p *Page) Fold(summary string, fill func()) {
	p.add("fold", summary)
	fill()
	p.body.WriteString("</div></details>\n")
}

// Figure is a key number, set large.
type Figure struct{ Label, Value, Note string }

// Figures adds a row of key numbers.
func (p *Page) Figures(figures ...Figure) { p.add("figures", figures) }

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	if p.err != nil {
		return p.err
	}
	return templates().ExecuteTemplate(w, "page", map[string]any{
		"Signature": template.HTML(signature), "Style": template.CSS(style),
		"Title": p.title, "Subtitle": p.subtitle, "Sections": p.sections, "Body": template.HTML(p.body.String()),
	})
}

// Save writes the page to a file, atomically, and makes its folder if need be.
// It replaces an earlier page, and nothing else.
func (p *Page) Save(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return checkpoints.WriteFile(path, p.Write)
}

// CheckPath returns the error with which [Page.Save] would refuse path, so that
// a command can fail before its work and not after.
func CheckPath(path string) error {
	start, err := checkpoints.ReadStart(path, len(signature))
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.HasPrefix(signature, string(start)) {
		return checkpoints.CheckWritable(path)
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s exists and is not a page that Quell wrote: give the report another name", path)
}
