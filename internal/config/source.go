package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// source is a config's YAML documents as one JSON object, with the line that each value came from. sigs.k8s.io/yaml
// would lose those lines, read only one document, and turn a name such as 010 or no into something else.
type source struct {
	json []byte
	// values are in the order of the JSON.
	values []*sourceValue
}

// sourceValue says where one value of the config stands.
type sourceValue struct {
	// parent and path are nil for the config as a whole.
	parent *sourceValue
	path   *field.Path
	// key is empty for an item of a list.
	key           string
	line, offset  int
	depth         int
	isEmptyString bool
}

// maxDepth is deeper than any key of a config. What lies below it is left out, since an outer key is wrong already.
const maxDepth = 8

func newSource(documents []*yaml.Node) (*source, error) {
	s := &source{}
	return s, s.add(&sourceValue{line: 1}, documents)
}

// add writes one value, given all the nodes that set it. Several mappings are merged, and no other value may be set
// twice. Every scalar becomes a string.
func (s *source) add(value *sourceValue, nodes []*yaml.Node) error {
	var set []*yaml.Node
	for _, node := range nodes {
		node = cmp.Or(node.Alias, node)
		if !isNull(node) || value.isItem() {
			set = append(set, node)
		}
	}
	value.offset = len(s.json)
	s.values = append(s.values, value)
	if len(set) == 0 || value.depth > maxDepth {
		s.json = append(s.json, "null"...)
		return nil
	}
	if value.key == "" {
		value.line = set[0].Line
	}

	other := slices.IndexFunc(set, func(node *yaml.Node) bool { return node.Kind != yaml.MappingNode })
	switch {
	case other < 0:
		return s.addMappings(value, set)
	case value.parent == nil:
		value.line = set[other].Line
		s.addString("") // The decoder then says which keys a config takes.
	case len(set) > 1:
		return fmt.Errorf("line %d: %s: already set in line %d", set[1].Line, keyName(value.path.String()), set[0].Line)
	case set[0].Kind == yaml.SequenceNode:
		return s.addList(value, set[0].Content)
	default:
		value.isEmptyString = set[0].Value == ""
		s.addString(set[0].Value)
	}
	return nil
}

func (s *source) addMappings(parent *sourceValue, mappings []*yaml.Node) error {
	var keys []*yaml.Node
	nodes := map[string][]*yaml.Node{}
	for _, mapping := range mappings {
		for pair := range slices.Chunk(mapping.Content, 2) {
			key := pair[0]
			if nodes[key.Value] == nil {
				keys = append(keys, key)
			}
			nodes[key.Value] = append(nodes[key.Value], pair[1])
		}
	}
	s.json = append(s.json, '{')
	for i, key := range keys {
		s.separate(i)
		s.addString(key.Value)
		s.json = append(s.json, ':')
		member := &sourceValue{
			parent: parent, path: parent.path.Child(key.Value), key: key.Value, line: key.Line, depth: parent.depth + 1,
		}
		if err := s.add(member, nodes[key.Value]); err != nil {
			return err
		}
	}
	s.json = append(s.json, '}')
	return nil
}

func (s *source) addList(parent *sourceValue, items []*yaml.Node) error {
	s.json = append(s.json, '[')
	for i := range items {
		s.separate(i)
		item := &sourceValue{parent: parent, path: parent.path.Index(i), depth: parent.depth + 1}
		if err := s.add(item, items[i:i+1]); err != nil {
			return err
		}
	}
	s.json = append(s.json, ']')
	return nil
}

func (s *source) separate(index int) {
	if index > 0 {
		s.json = append(s.json, ',')
	}
}

func (s *source) addString(text string) {
	quoted, _ := json.Marshal(text) // A string always encodes.
	s.json = append(s.json, quoted...)
}

func (v *sourceValue) isItem() bool { return v.parent != nil && v.key == "" }

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// explain puts the line in front of an error. For a key that is not set, that is the line of the nearest key above it.
func (s *source) explain(err *field.Error) error {
	line := 1
	for _, value := range s.values[1:] {
		if strings.HasPrefix(err.Field+".", value.path.String()+".") {
			line = value.line
		}
	}
	return fmt.Errorf("line %d: %s: %s", line, keyName(err.Field), err.Detail)
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// keyName spells a path as the docs do: kinds[].noise for kinds[2].noise[0]. The line tells the entries apart.
func keyName(path string) string {
	return strings.TrimSuffix(listIndex.ReplaceAllString(path, "[]"), "[]")
}
