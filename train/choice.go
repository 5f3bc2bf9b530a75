package train

import "fmt"

// Choice is a yes or a no that can also be left to the recipe.
type Choice int8

// The choices. In a file they are "auto", true and false.
const (
	Default Choice = iota
	Yes
	No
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

// MarshalText implements [encoding.TextMarshaler].
func (c Choice) MarshalText() ([]byte, error) {
	if c == Default {
		return []byte("auto"), nil
	}
	return fmt.Append(nil, c == Yes), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Choice) UnmarshalText(text []byte) error {
	choice, known := map[string]Choice{"auto": Default, "true": Yes, "false": No}[string(text)]
	if !known {
		return fmt.Errorf(`%q is not a choice: give true, false or "auto"`, text)
	}
	*c = choice
	return nil
}
