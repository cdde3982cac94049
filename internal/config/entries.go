package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entryKeys are the keys of one entry in a list, such as size.exceptions. A key inside another is written with a dot,
// and one that holds a list ends in [] and is called for each item.
type entryKeys[T any] map[string]func(entry *T, text string) error

// read reads the mapping that stands at prefix in an entry of the list at.
func (keys entryKeys[T]) read(entry *T, node *yaml.Node, at location, prefix string) error {
	known := namesBelow(prefix, maps.Keys(keys))
	if node.Kind != yaml.MappingNode && prefix == "" {
		return problem(node, at, fmt.Errorf("each entry takes the keys %s", strings.Join(known, ", ")))
	} else if node.Kind != yaml.MappingNode {
		return problem(node, location{key: at.key + "[]." + strings.TrimSuffix(prefix, ".")},
			fmt.Errorf("takes the keys %s", strings.Join(known, ", ")))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := pair[0].Value, resolve(pair[1])
		var err error
		switch key := prefix + name; {
		case !slices.Contains(known, name):
			err = fmt.Errorf("unknown key; the keys here are %s", strings.Join(known, ", "))
		case field(node, name) != pair[1]:
			err = errors.New("is set twice")
		case keys[key] != nil:
			err = setFrom(entry, keys[key], "takes a single value", value)
		case keys[key+"[]"] != nil && value.Kind != yaml.SequenceNode:
			err = errors.New("takes a list")
		case keys[key+"[]"] != nil:
			err = setFrom(entry, keys[key+"[]"], "takes a list of strings", value.Content...)
		default:
			if err := keys.read(entry, value, at, key+"."); err != nil {
				return err
			}
		}
		if err != nil {
			return problem(pair[0], location{key: at.key + "[]." + prefix + name}, err)
		}
	}
	return nil
}

func setFrom[T any](entry *T, set func(*T, string) error, notText string, values ...*yaml.Node) error {
	for _, value := range values {
		if value = resolve(value); value.Kind != yaml.ScalarNode || isNull(value) {
			return errors.New(notText)
		}
		if err := set(entry, value.Value); err != nil {
			return err
		}
	}
	return nil
}

// entryLists are the keys that hold a list of entries, at the top only. Each is called for one entry.
var entryLists = map[string]func(d *draft, node *yaml.Node, at location) error{
	"size.exceptions": func(d *draft, node *yaml.Node, at location) error {
		var e Exception
		if err := exceptionKeys.read(&e, node, at, ""); err != nil {
			return err
		}
		d.exceptions = append(d.exceptions, e)
		return problem(node, at, e.checkComplete())
	},
	"kinds": func(d *draft, node *yaml.Node, at location) error {
		var k Declaration
		if err := declarationKeys.read(&k, node, at, ""); err != nil {
			return err
		}
		err := k.complete(d.declared)
		d.declared = append(d.declared, k)
		return problem(node, location{key: "kinds[].kind"}, err)
	},
}
