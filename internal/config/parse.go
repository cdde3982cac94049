package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/manifest"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Overrides are settings from the command line, by config key. They win over the file, in every namespace and for every
// kind.
type Overrides map[string]string

// Set overrides the setting at key, if text is a good value for it.
func (o Overrides) Set(key, text string) error {
	o[key] = text
	return settingKeys[key](&Settings{}, text)
}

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
	if at := tabIndent.FindIndex(text); err != nil && at != nil {
		return nil, fmt.Errorf("line %d is indented with a tab, where YAML takes only spaces (%w)",
			1+bytes.Count(text[:at[0]], []byte("\n")), err)
	}
	return documents, err
}

func parseDocuments(documents []*yaml.Node, overrides Overrides) (*Config, error) {
	d := draft{values: map[string]map[string]string{}, lines: map[string]int{}, noise: map[string][]string{}}
	for _, document := range documents {
		if err := d.read(document, location{}); err != nil {
			return nil, err
		}
	}
	return d.finish(overrides)
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// draft collects a config's keys. It reads the YAML tree itself, since decoding into a struct would not name the key or
// line of a bad value.
type draft struct {
	// values holds the text of each setting by namespace, with "" for the top.
	values map[string]map[string]string
	lines  map[string]int

	noise      map[string][]string
	exempt     Exemptions
	exceptions Exceptions
	declared   []Declaration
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
		keys = append(slices.AppendSeq(slices.AppendSeq(keys, maps.Keys(listKeys)), maps.Keys(entryLists)),
			namespacesKey)
	} else {
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(clusterKeys, key) })
	}
	return namesBelow(strings.TrimPrefix(l.key+".", "."), slices.Values(keys))
}

// namesBelow returns the names that stand directly below prefix in some keys.
func namesBelow(prefix string, keys iter.Seq[string]) (names []string) {
	for key := range keys {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, strings.TrimSuffix(name, "[]"))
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
	if node = resolve(node); isNull(node) {
		return nil
	}
	if settingKeys[at.key] == nil && listKeys[at.key] == nil && entryLists[at.key] == nil {
		return d.readSection(node, at)
	}

	if first, twice := d.lines[at.String()]; twice {
		return problem(node, at, fmt.Errorf("already set in line %d", first))
	}
	d.lines[at.String()] = node.Line
	if settingKeys[at.key] == nil {
		return d.readList(node, at)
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

func (d *draft) readList(node *yaml.Node, at location) error {
	if node.Kind != yaml.SequenceNode {
		return problem(node, at, errors.New("takes a list"))
	}
	for _, item := range node.Content {
		var err error
		switch item = resolve(item); {
		case entryLists[at.key] != nil:
			err = entryLists[at.key](d, item, at)
		case item.Kind != yaml.ScalarNode:
			err = problem(item, at, errors.New("takes a list of strings"))
		default:
			err = problem(item, at, listKeys[at.key](d, item.Value))
		}
		if err != nil {
			return err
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
	all := fleet.BuiltIn()
	for i := range d.declared {
		all = append(all, d.declared[i].kind())
		d.declared[i].Mode = cmp.Or(Mode(overrides["mode"]), d.declared[i].Mode)
	}
	kinds, err := fleet.NewKinds(all, d.noise)
	if err != nil {
		return nil, err
	}
	config := &Config{
		Namespaces: map[string]Settings{},
		Exempt:     d.exempt,
		Exceptions: d.exceptions,
		Kinds:      kinds,
		Declared:   d.declared,
		ownMode:    map[string]bool{},
	}
	if config.Settings, err = layer(d.values[""], overrides); err != nil {
		return nil, err
	}
	if config.EtcdLimit > APIServerLimit {
		config.warnings = append(config.warnings,
			fmt.Sprintf("size.etcdLimit is %s, but the API server sends etcd no more than %s, so that holds",
				printers.Bytes(config.EtcdLimit), printers.Bytes(APIServerLimit)))
		config.EtcdLimit = APIServerLimit
	}
	for i, exception := range config.Exceptions {
		config.Exceptions[i].Limit = cmp.Or(exception.Limit, config.EtcdLimit)
	}
	for namespace, values := range d.values {
		if namespace == "" {
			continue
		}
		settings, err := layer(d.values[""], values, overrides)
		if err != nil {
			return nil, err
		}
		settings.EtcdLimit = config.EtcdLimit
		config.Namespaces[namespace], config.ownMode[namespace] = settings, values["mode"] != ""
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
