package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryCommandHasAGroupAndAnExampleThatParses(t *testing.T) {
	example := regexp.MustCompile(`(?m)^(?:Example: |\s+)(?:mpirun -np \d+ )?quell ([^>\n]+)`)
	for _, command := range newParser(new(commands)).Model.Leaves(true) {
		own := false
		for _, match := range example.FindAllStringSubmatch(command.Detail+"\n"+description, -1) {
			parsed, err := newParser(new(commands)).Parse(strings.Fields(match[1]))
			if err != nil {
				t.Fatalf("%s: %v", match[0], err)
			}
			own = own || parsed.Selected().Path() == command.Path() && strings.Contains(command.Detail, match[1])
		}
		if !own || command.ClosestGroup() == nil {
			t.Errorf("%s lacks an example or a group", command.Path())
		}
	}
}
