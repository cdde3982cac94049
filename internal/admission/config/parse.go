package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const namespacesKey = "namespaces"

// Overrides are settings from the command line, by config key. They win over the file, in every namespace.
type Overrides map[string]string

// Set overrides the setting at key, if text is a good value for it.
func (o Overrides) Set(key, text string) error {
	o[key] = text
	return settingKeys[key](&Settings{}, text)
}

// Load reads a config file, or with an empty name gives the defaults, and lays the overrides on top.
func Load(file string, overrides Overrides) (*Config, error) {
	if file == "" {
		return Parse(nil, overrides)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return ParseFile(file, text, overrides)
}

// ParseFile is Parse for the text of a file, which an error names.
func ParseFile(file string, text []byte, overrides Overrides) (*Config, error) {
	config, err := Parse(text, overrides)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", file, err)
	}
	return config, nil
}

// Parse reads a config from YAML. Several documents count as one, and no key may be set twice.
func Parse(text []byte, overrides Overrides) (*Config, error) {
	d := draft{values: map[string]map[string]string{}, lines: map[string]int{}, noise: map[string][]string{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return d.finish(overrides)
		} else if err != nil {
			return nil, err
		}
		if err := d.read(document.Content[0], location{}); err != nil {
			return nil, err
		}
	}
}

// draft collects a config's keys. It reads the YAML tree itself, since decoding into a struct would not name the key or
// line of a bad value.
type draft struct {
	// values holds the text of each setting by namespace, with "" for the top.
	values map[string]map[string]string
	lines  map[string]int

	noise  map[string][]string
	exempt Exemptions
}

// location is a key in the config: key within the settings of namespace, or at the top.
type location struct {
	namespace, key string
}

func (l location) String() string {
	if l.namespace == "" {
		return l.key
	}
	return strings.TrimSuffix(namespacesKey+"."+l.namespace+"."+l.key, ".")
}

// known returns the names that may stand directly below l.
func (l location) known() []string {
	keys := slices.Collect(maps.Keys(settingKeys))
	if l.namespace == "" {
		keys = append(slices.AppendSeq(keys, maps.Keys(listKeys)), namespacesKey)
	} else {
		keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, totalBudgetKey) })
	}
	var names []string
	for _, key := range keys {
		if rest, ok := strings.CutPrefix(key, l.key+"."); ok || l.key == "" {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l location) below(name string) (location, error) {
	if l.key == namespacesKey {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return l, fmt.Errorf("%s: %q is not the name of a namespace", l, name)
		}
		return location{namespace: name}, nil
	}
	next := location{l.namespace, strings.TrimPrefix(l.key+"."+name, ".")}
	if known := l.known(); !slices.Contains(known, name) {
		return l, fmt.Errorf("unknown key %q; the keys here are %s", next, strings.Join(known, ", "))
	}
	return next, nil
}

func (d *draft) read(node *yaml.Node, at location) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Tag == "!!null" {
		return nil
	}
	if settingKeys[at.key] == nil && listKeys[at.key] == nil {
		return d.readSection(node, at)
	}

	if first, twice := d.lines[at.String()]; twice {
		return problem(node, at, fmt.Errorf("already set in line %d", first))
	}
	d.lines[at.String()] = node.Line
	if add := listKeys[at.key]; add != nil {
		return d.readList(node, at, add)
	}
	if node.Kind != yaml.ScalarNode {
		return problem(node, at, errors.New("takes a single value"))
	}
	if d.values[at.namespace] == nil {
		d.values[at.namespace] = map[string]string{}
	}
	d.values[at.namespace][at.key] = node.Value
	return problem(node, at, settingKeys[at.key](&Settings{}, node.Value))
}

func (d *draft) readSection(node *yaml.Node, at location) error {
	if node.Kind != yaml.MappingNode {
		if at.key == namespacesKey {
			return problem(node, at, errors.New("takes settings by namespace, such as fleet-local: {mode: warn}"))
		}
		return problem(node, at, fmt.Errorf("takes the keys %s", strings.Join(at.known(), ", ")))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		next, err := at.below(pair[0].Value)
		if err != nil {
			return fmt.Errorf("line %d: %w", pair[0].Line, err)
		}
		if err := d.read(pair[1], next); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) readList(node *yaml.Node, at location, add listKey) error {
	if node.Kind != yaml.SequenceNode {
		return problem(node, at, errors.New("takes a list"))
	}
	for _, item := range node.Content {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		if item.Kind != yaml.ScalarNode {
			return problem(item, at, errors.New("takes a list of strings"))
		}
		if err := add(d, item.Value); err != nil {
			return problem(item, at, err)
		}
	}
	return nil
}

func problem(node *yaml.Node, at location, err error) error {
	switch {
	case err == nil:
		return nil
	case at == location{}:
		return fmt.Errorf("line %d: a config %w", node.Line, err)
	default:
		return fmt.Errorf("line %d: %s: %w", node.Line, at, err)
	}
}

func (d *draft) finish(overrides Overrides) (*Config, error) {
	rules, err := fleet.NewRules(fleet.Known, d.noise)
	if err != nil {
		return nil, err
	}
	config := &Config{Namespaces: map[string]Settings{}, Exempt: d.exempt, Rules: rules}
	if config.Settings, err = layer(d.values[""], overrides); err != nil {
		return nil, err
	}
	for namespace, values := range d.values {
		if namespace == "" {
			continue
		}
		if config.Namespaces[namespace], err = layer(d.values[""], values, overrides); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// layer applies each set of values over the defaults, the last on top.
func layer(layers ...map[string]string) (Settings, error) {
	settings := defaultSettings()
	for _, values := range layers {
		for key, text := range values {
			if err := settingKeys[key](&settings, text); err != nil {
				return settings, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return settings, nil
}
