package validate

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Validation is the verdict on a config that the guard would load.
type Validation struct {
	Source   string      `json:"source"`
	Form     config.Form `json:"form"`
	Mode     config.Mode `json:"mode"`
	Warnings []string    `json:"warnings"`
	// KindModes has the mode of each declared kind.
	KindModes map[string]config.Mode `json:"kindModes,omitempty"`
	// EndingExceptions are a reminder, and no warning.
	EndingExceptions config.Exceptions `json:"endingExceptions,omitempty"`
}

// File reports on a config in any form. One that the guard would not load is an error.
func File(name string, stdin io.Reader, now time.Time) (*Validation, error) {
	text, err := config.ReadFile(name, stdin)
	if err != nil {
		return nil, err
	}
	if name == input.Stdin {
		name = "standard input"
	}
	// In CI, an empty pipe from a command that failed must not pass.
	if config.IsBlank(text) {
		return nil, fmt.Errorf("%s is empty; a config that changes no default reads {}", name)
	}
	parsed, form, err := config.ParseAnyForm(name, text, nil)
	if err != nil {
		return nil, err
	}
	return Validate(name, form, parsed, now), nil
}

// Validate reports on a config that has been read.
func Validate(source string, form config.Form, parsed *config.Config, now time.Time) *Validation {
	modes := map[string]config.Mode{}
	for _, kind := range parsed.Declared {
		modes[kind.Name()] = cmp.Or(kind.Mode, parsed.Mode)
	}
	return &Validation{
		Source: source, Form: form, Mode: parsed.Mode, KindModes: modes,
		Warnings: append([]string{}, parsed.Warnings(now)...), EndingExceptions: parsed.Exceptions.Ending(now),
	}
}

// Print gives the verdict, and then each warning.
func (v *Validation) Print(page *printers.Page, _ bool) {
	page.Linef("%s (%s) is valid, in %s mode, with %s.", v.Source, v.Form, v.Mode,
		printers.Count(len(v.Warnings), "warning"))
	for _, kind := range slices.Sorted(maps.Keys(v.KindModes)) {
		page.Linef("The rule for %s is in %s mode.", kind, v.KindModes[kind])
	}
	for _, warning := range v.Warnings {
		page.Prose("warning: ", warning)
	}
	for _, e := range v.EndingExceptions {
		page.Prose("note: ",
			fmt.Sprintf("the size exception for %s ends at %s (%s)", &e, printers.Time(e.Until), e.Reason))
	}
}
