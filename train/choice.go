package train

import (
	"bytes"
	"cmp"
	"fmt"
)

// Choice is a yes or a no that can also be left to the recipe.
type Choice string

// The choices.
const (
	Default Choice = ""
	Yes     Choice = "true"
	No      Choice = "false"
)

// Choose returns Yes or No.
func Choose(yes bool) Choice {
	if yes {
		return Yes
	}
	return No
}

// or returns the choice, or usual where none was made.
func (c Choice) or(usual bool) bool { return c == Yes || c == Default && usual }

func (c Choice) check() error {
	if c != Default && c != Yes && c != No {
		return fmt.Errorf("%q is not a choice: give true or false, or leave the key out", string(c))
	}
	return nil
}

// MarshalJSON writes true, false or null.
func (c Choice) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(c, "null")), c.check() }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (c *Choice) UnmarshalJSON(text []byte) error {
	return c.UnmarshalText(bytes.TrimPrefix(text, []byte("null")))
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Choice) UnmarshalText(text []byte) error {
	*c = Choice(text)
	return c.check()
}
