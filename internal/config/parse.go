package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/manifest"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Parse reads a config from YAML. Several documents count as one, and no key may be set twice.
func Parse(text []byte, overrides Overrides) (*Config, error) {
	documents, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	return parseDocuments(documents, overrides)
}

// Defaults is the config of a guard that was given none, for a command that has no other.
var Defaults = sync.OnceValue(func() *Config {
	defaults, _ := Parse(nil, nil) // Only text can be wrong.
	return defaults
})

var tabIndent = regexp.MustCompile(`(?m)^ *\t[ \t]*[^ \t\r\n]`)

func parseYAML(text []byte) ([]*yaml.Node, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %s, the most that a config may be", printers.Bytes(MaxBytes))
	}
	text = input.Text(text)
	documents, err := (&manifest.Parser{MaxAliased: MaxBytes}).Parse(text)
	// The parser's own message often names neither the tab nor its line.
	tab := tabIndent.FindIndex(text)
	if err != nil && tab != nil {
		return nil, fmt.Errorf("line %d is indented with a tab, where YAML takes only spaces (%w)",
			1+bytes.Count(text[:tab[0]], []byte("\n")), err)
	}
	return documents, err
}

// parseDocuments decodes the documents into a file, and validates that on top of the defaults.
func parseDocuments(documents []*yaml.Node, overrides Overrides) (*Config, error) {
	source, err := newSource(documents)
	if err != nil {
		return nil, err
	}
	decoded, err := source.decode()
	if err != nil {
		return nil, err
	}
	flags, err := overrides.section()
	if err != nil {
		return nil, err
	}
	var v validator
	config := v.config(decoded, flags)
	if len(v.errs) > 0 {
		return nil, source.explain(v.errs[0])
	}
	return config, nil
}

// Overrides are settings from the command line, by config key. They win over the file, in every namespace and for every
// kind.
type Overrides map[string]string

// Set overrides the setting at key, if text is a good value for it.
func (o Overrides) Set(key, text string) error {
	o[key] = text
	_, err := o.section()
	return err
}

// section returns the overrides as a namespace would write them, after checking their values.
func (o Overrides) section() (settingsSection, error) {
	var section settingsSection
	keys := map[string]*string{
		"mode":        &section.Mode,
		"noop.action": &section.Noop.Action,
		"size.warn":   &section.Size.Warn,
		"size.limit":  &section.Size.Limit,
	}
	for key, text := range o {
		if keys[key] == nil {
			return section, fmt.Errorf("no flag can override %s", key)
		}
		if text == "" {
			return section, fmt.Errorf("it %w", errEmpty)
		}
		*keys[key] = text
	}
	var v validator
	v.settings(nil, section, &Settings{})
	if len(v.errs) > 0 {
		return section, errors.New(v.errs[0].Detail)
	}
	return section, nil
}
